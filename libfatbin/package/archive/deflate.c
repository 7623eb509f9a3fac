/* Each block is deflated apart, primed with the window before it, and ends on a byte boundary, so
 * that the blocks join into one stream. */
#include "package/archive/deflate.h"

#include "base/parallel.h"
#include "base/stream.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    BLOCK_SIZE = 1024 * 1024,
    WINDOW_SIZE = 32 * 1024,
    BLOCKS_PER_THREAD = 8,
    BLOCK_LIMIT = 96,
    /* docs/performance.md compares it with zlib's default. */
    LEVEL = 4,
    MEMORY_LEVEL = 8,
    /* Beyond deflateBound: the empty block that a flush adds. */
    FLUSH_ROOM = 16,
};

struct block {
    struct bytes window;
    struct bytes plain;
    bool last;
    struct pool pool;
    struct bytes deflated;
    uLong crc;
};

static bool compress_block(struct block *block, struct error *error) {
    z_stream stream = {.next_in = block->plain.data, .avail_in = (uInt)block->plain.size};
    if (deflateInit2(&stream, LEVEL, Z_DEFLATED, -MAX_WBITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        return FAIL_NO_MEMORY(error);
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in) + FLUSH_ROOM;
    block->deflated.data = stream.next_out = pool_alloc(&block->pool, stream.avail_out, 1, error);
    if (block->deflated.data) {
        deflateSetDictionary(&stream, block->window.data, (uInt)block->window.size);
        /* Whether this did all its work shows when the block is inflated again. */
        deflate(&stream, block->last ? Z_FINISH : Z_SYNC_FLUSH);
        block->deflated.size = stream.total_out;
    }
    deflateEnd(&stream);
    return block->deflated.data != NULL;
}

static bool check_block(const struct block *block, struct error *error) {
    struct pool pool = {0};
    uint8_t *room = pool_alloc(&pool, block->plain.size + 1, 1, error);
    z_stream stream = {
        .next_in = block->deflated.data,
        .avail_in = (uInt)block->deflated.size,
        .next_out = room,
        .avail_out = (uInt)block->plain.size + 1,
    };
    bool sound = room && (inflateInit2(&stream, -MAX_WBITS) == Z_OK || FAIL_NO_MEMORY(error));
    if (sound &&
        (inflateSetDictionary(&stream, block->window.data, (uInt)block->window.size) != Z_OK ||
         inflate(&stream, Z_SYNC_FLUSH) != (block->last ? Z_STREAM_END : Z_OK) || stream.avail_in ||
         !bytes_equal(bytes_of(room, stream.total_out), block->plain)))
        sound =
            FAIL_DAMAGED(error, "a deflated block does not inflate") || error_blame_output(error);
    inflateEnd(&stream);
    pool_free(&pool);
    return sound;
}

static bool make_block(void *context, size_t index, struct error *error) {
    struct block *block = (struct block *)context + index;
    block->crc = crc32_z(0, block->plain.data, block->plain.size);
    return compress_block(block, error) && check_block(block, error);
}

bool deflate_append(struct draft *draft, struct bytes content, unsigned threads,
                    const struct fatbin_callbacks *monitor, uint32_t *crc, struct error *error) {
    struct block blocks[BLOCK_LIMIT];
    size_t batch = MIN((size_t)threads * BLOCKS_PER_THREAD, BLOCK_LIMIT);
    size_t done = 0;
    bool sound = true;
    *crc = 0;
    for (bool last = false; sound && !last;) {
        size_t count = 0;
        while (count < batch && !last) {
            size_t window = MIN(done, WINDOW_SIZE);
            struct bytes plain =
                bytes_of(content.data + done, MIN(content.size - done, BLOCK_SIZE));
            done += plain.size;
            last = done == content.size;
            blocks[count++] =
                (struct block){bytes_of(plain.data - window, window), plain, .last = last};
        }
        sound = parallel_for(count, threads, make_block, blocks, error);
        for (size_t i = 0; i < count; i++) {
            sound = sound && stream_append(draft, blocks[i].deflated, monitor, error);
            *crc = (uint32_t)crc32_combine(*crc, blocks[i].crc, (z_off_t)blocks[i].plain.size);
            pool_free(&blocks[i].pool);
        }
    }
    return sound;
}
