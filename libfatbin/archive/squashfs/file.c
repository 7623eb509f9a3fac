#include "archive/squashfs/file.h"

#include "base/parallel.h"

#include <sqfs/data_reader.h>

#define BATCH_SIZE (16 * MIB)
#define ROOM_SIZE (DECODER_BLOCK_SIZE + BATCH_SIZE + SQFS_MAX_BLOCK_SIZE)

enum {
    BATCH_BLOCK_LIMIT = 256
};

struct block {
    struct bytes stored; /* Empty for a hole. */
    bool is_compressed;
    uint8_t *content;
    size_t size;
};

struct batch {
    const sqfs_compressor_t *decompressor;
    struct block blocks[BATCH_BLOCK_LIMIT];
};

static bool decompress(void *context, size_t index, struct error *error) {
    const struct batch *batch = context;
    const struct block *block = &batch->blocks[index];
    sqfs_s32 made = (sqfs_s32)block->size;
    if (!block->stored.size) {
        memset(block->content, 0, block->size);
    } else if (!block->is_compressed) {
        made = (sqfs_s32)block->stored.size;
        memcpy(block->content, block->stored.data, MIN(block->stored.size, block->size));
    } else {
        sqfs_compressor_t *own = sqfs_copy(batch->decompressor);
        made = own ? own->do_block(own, block->stored.data, (sqfs_u32)block->stored.size,
                                   block->content, (sqfs_u32)block->size)
                   : SQFS_ERROR_ALLOC;
        sqfs_destroy(own);
    }
    return squashfs_succeeded(
        made < 0 || made == (sqfs_s32)block->size ? made : SQFS_ERROR_CORRUPTED, error);
}

static void advance(struct volume_file *file, size_t size) {
    file->offset += size;
    file->ready.size += size;
}

/* Most files are left after their first bytes, so a batch is no larger than what came before. */
static bool read_blocks(struct volume_file *file, struct error *error) {
    const struct volume *volume = file->volume;
    const sqfs_inode_generic_t *stated = file->inode->stated;
    size_t block_size = volume->super.block_size;
    size_t first = file->offset / block_size;
    size_t count = MIN(MAX(first, 1), sqfs_inode_get_file_block_count(stated) - first);
    count = MIN(count, MIN(BATCH_SIZE / block_size, BATCH_BLOCK_LIMIT));
    struct batch batch;
    sqfs_u64 start = 0;
    batch.decompressor = volume->decompressor;
    sqfs_inode_get_file_block_start(stated, &start);
    for (size_t i = 0; i < count; i++) {
        sqfs_u32 word = stated->extra[first + i];
        struct block *block = &batch.blocks[i];
        *block = (struct block){.is_compressed = SQFS_IS_BLOCK_COMPRESSED(word),
                                .content = volume->room + file->ready.size,
                                .size = MIN(block_size, inode_size(file->inode) - file->offset)};
        if (SQFS_ON_DISK_BLOCK_SIZE(word) &&
            !bytes_slice(volume->stored, start + file->stored_size, SQFS_ON_DISK_BLOCK_SIZE(word),
                         &block->stored))
            return squashfs_succeeded(SQFS_ERROR_OUT_OF_BOUNDS, error);
        file->stored_size += block->stored.size;
        advance(file, block->size);
    }
    return parallel_for(count, file->threads, decompress, &batch, error);
}

/* It lies in a block with the tails of other files, which the library keeps at hand. */
static bool read_tail(struct volume_file *file, struct error *error) {
    const struct volume *volume = file->volume;
    sqfs_u32 size = (sqfs_u32)MIN(inode_size(file->inode) - file->offset, volume->super.block_size);
    sqfs_s32 made = sqfs_data_reader_read(volume->data, file->inode->stated, file->offset,
                                          volume->room + file->ready.size, size);
    if (!squashfs_succeeded(made ? made : SQFS_ERROR_CORRUPTED, error))
        return false;
    advance(file, (size_t)made);
    return true;
}

bool volume_take(void *context, size_t size, struct bytes *block, struct error *error) {
    struct volume_file *file = context;
    struct volume *volume = file->volume;
    uint64_t in_blocks =
        sqfs_inode_get_file_block_count(file->inode->stated) * (uint64_t)volume->super.block_size;
    if (!volume->room && !(volume->room = POOL_NEW(&volume->pool, uint8_t, ROOM_SIZE, error)))
        return false;
    while (file->ready.size < size && file->offset < inode_size(file->inode)) {
        if (file->ready.size)
            memmove(volume->room, file->ready.data, file->ready.size);
        file->ready.data = volume->room;
        if (!(file->offset < in_blocks ? read_blocks : read_tail)(file, error))
            return false;
    }
    *block = bytes_of(file->ready.data, MIN(size, file->ready.size));
    file->ready = bytes_from(file->ready, block->size);
    return true;
}
