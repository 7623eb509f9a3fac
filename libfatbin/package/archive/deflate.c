/* libdeflate makes a whole stream of each block. zlib shows where that ends, so that
 * the streams can be joined into one. */
#include "package/archive/deflate.h"

#include "base/parallel.h"
#include "base/stream.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <zlib.h>

enum {
    BLOCK_SIZE = 1024 * 1024,
    BLOCKS_PER_THREAD = 16,
    BLOCK_LIMIT = 64,
    /* `scripts/bench wheel` compares the size with that at zlib's default level. */
    THOROUGH_LEVEL = 6,
    QUICK_LEVEL = 2,
    QUICKEST_LEVEL = 1,
    /* Up to this size, even the thorough level takes too little time to matter. */
    LARGEST_SMALL_CONTENT = 32 * 1024 * 1024,
    SAMPLE_SIZE = 16 * 1024,
    /* What inflate reports in `data_type` when it stops between deflate's own blocks. */
    UNUSED_BITS_MASK = 7,
    IN_FINAL_BLOCK = 64,
    /* An empty stored block is three zero bits, zeros up to a whole byte, and then these. */
    STORED_HEADER_BITS = 3,
};
static const uint8_t empty_stored_lengths[] = {0, 0, 0xFF, 0xFF};
static const uint8_t empty_final_block[] = {3, 0};

struct block {
    struct bytes plain;
    struct pool pool;
    uint8_t *deflated;
    size_t size;
    uint32_t crc;
    bool last;
    bool hurried;
};

/* What is compressed already, as most GPU code is, takes longest and gains least from a level.
 * Returns 0 if there is no memory. */
static int choose_level(const struct block *block) {
    if (!block->hurried || block->plain.size < SAMPLE_SIZE)
        return THOROUGH_LEVEL;
    uint8_t half[SAMPLE_SIZE / 2];
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(QUICKEST_LEVEL);
    if (!compressor)
        return 0;
    bool halves =
        libdeflate_deflate_compress(compressor, block->plain.data, SAMPLE_SIZE, half, sizeof half);
    libdeflate_free_compressor(compressor);
    return halves ? QUICK_LEVEL : QUICKEST_LEVEL;
}

static bool compress_block(struct block *block, struct error *error) {
    int level = choose_level(block);
    struct libdeflate_compressor *compressor = level ? libdeflate_alloc_compressor(level) : NULL;
    if (!compressor)
        return FAIL_NO_MEMORY(error);
    size_t room = libdeflate_deflate_compress_bound(compressor, block->plain.size);
    block->deflated = pool_alloc(
        &block->pool, room + 1 + sizeof empty_stored_lengths + sizeof empty_final_block, 1, error);
    if (block->deflated)
        block->size = libdeflate_deflate_compress(compressor, block->plain.data, block->plain.size,
                                                  block->deflated, room);
    libdeflate_free_compressor(compressor);
    return block->deflated != NULL;
}

/* Clears the mark on the stream's last block, and comes to a whole byte with an empty stored one.
 */
static bool leave_open(struct block *block, uint8_t *room, struct error *error) {
    z_stream stream = {.next_in = block->deflated,
                       .avail_in = (uInt)block->size,
                       .avail_out = (uInt)block->plain.size + 1};
    stream.next_out = room;
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return FAIL_NO_MEMORY(error);
    uint64_t mark_bit = 0;
    uint64_t end_bit = 0;
    while (!(stream.data_type & IN_FINAL_BLOCK) && inflate(&stream, Z_BLOCK) == Z_OK) {
        mark_bit = end_bit;
        end_bit = (uint64_t)stream.total_in * 8 - (unsigned)(stream.data_type & UNUSED_BITS_MASK);
    }
    inflateEnd(&stream);
    block->deflated[mark_bit / 8] &= (uint8_t) ~(1U << mark_bit % 8);
    block->deflated[end_bit / 8] &= (uint8_t)((1U << end_bit % 8) - 1);
    block->deflated[end_bit / 8 + 1] = 0;
    block->size = align_up(end_bit + STORED_HEADER_BITS, 8) / 8;
    memcpy(block->deflated + block->size, empty_stored_lengths, sizeof empty_stored_lengths);
    block->size += sizeof empty_stored_lengths;
    return true;
}

/* An open block must let the next one start on the byte after it. */
static bool check_block(const struct block *block, uint8_t *room, struct error *error) {
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return FAIL_NO_MEMORY(error);
    size_t size = block->size + (block->last ? 0 : sizeof empty_final_block);
    size_t used;
    memcpy(block->deflated + block->size, empty_final_block, sizeof empty_final_block);
    bool sound =
        libdeflate_deflate_decompress_ex(decompressor, block->deflated, size, room,
                                         block->plain.size, &used, NULL) == LIBDEFLATE_SUCCESS &&
        used == size && bytes_equal(bytes_of(room, block->plain.size), block->plain);
    libdeflate_free_decompressor(decompressor);
    return sound || FAIL_DAMAGED(error, "a deflated block does not inflate") ||
           error_blame_output(error);
}

static bool make_block(void *context, size_t index, struct error *error) {
    struct block *block = (struct block *)context + index;
    struct pool pool = {0};
    uint8_t *room = pool_alloc(&pool, block->plain.size + 1, 1, error);
    block->crc = libdeflate_crc32(0, block->plain.data, block->plain.size);
    bool made = room && compress_block(block, error) &&
                (block->last || leave_open(block, room, error)) && check_block(block, room, error);
    pool_free(&pool);
    return made;
}

bool deflate_append(struct draft *draft, struct bytes content, unsigned threads,
                    const struct fatbin_callbacks *monitor, uint32_t *crc, struct error *error) {
    struct block blocks[BLOCK_LIMIT];
    size_t batch = MIN((size_t)threads * BLOCKS_PER_THREAD, BLOCK_LIMIT);
    bool hurried = content.size > LARGEST_SMALL_CONTENT;
    bool sound = true;
    *crc = 0;
    for (bool last = false; sound && !last;) {
        size_t count = 0;
        while (count < batch && !last) {
            struct bytes plain = bytes_of(content.data, MIN(content.size, BLOCK_SIZE));
            content = bytes_from(content, plain.size);
            last = !content.size;
            blocks[count++] = (struct block){plain, .last = last, .hurried = hurried};
        }
        sound = parallel_for(count, threads, make_block, blocks, error);
        for (size_t i = 0; i < count; i++) {
            sound = sound && stream_append(draft, bytes_of(blocks[i].deflated, blocks[i].size),
                                           monitor, error);
            *crc = (uint32_t)crc32_combine(*crc, blocks[i].crc, (z_off_t)blocks[i].plain.size);
            pool_free(&blocks[i].pool);
        }
    }
    return sound;
}
