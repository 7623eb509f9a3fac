#include "archive/squashfs/volume.h"

#include "archive/squashfs/lzo.h"
#include "base/limits.h"
#include "base/monitor.h"
#include "base/text.h"

#include <libdeflate.h>
#include <sqfs/data_reader.h>
#include <sqfs/dir.h>
#include <sqfs/dir_reader.h>

bool squashfs_succeeded(int status, struct error *error) {
    /* libsquashfs asks for whatever size an inode states. */
    if (status == SQFS_ERROR_ALLOC)
        return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "check it with 'unsquashfs -l'",
                         "out of memory, or its squashfs is damaged and states a wrong size");
    if (status == SQFS_ERROR_UNSUPPORTED || status == SFQS_ERROR_SUPER_VERSION)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                         "make it again with mksquashfs and gzip, xz, lz4, lzo or zstd",
                         "its squashfs has a version or a compression that is not supported");
    return status >= 0 || FAIL_DAMAGED(error, "its squashfs is invalid or truncated");
}

static int read_at(sqfs_file_t *file, sqfs_u64 offset, void *room, size_t size) {
    struct bytes part;
    if (!bytes_slice(((struct volume *)file)->stored, offset, size, &part))
        return SQFS_ERROR_OUT_OF_BOUNDS;
    memcpy(room, part.data, size);
    return 0;
}

static sqfs_u64 get_size(const sqfs_file_t *file) {
    return ((const struct volume *)file)->stored.size;
}

uint64_t inode_size(const struct inode *inode) {
    sqfs_u64 size = 0;
    sqfs_inode_get_file_size(inode->stated, &size);
    return size;
}

struct span inode_blocks(const struct inode *inode) {
    struct span blocks = {0};
    sqfs_inode_get_file_block_start(inode->stated, &blocks.start);
    for (size_t i = 0; i < sqfs_inode_get_file_block_count(inode->stated); i++)
        blocks.size += SQFS_ON_DISK_BLOCK_SIZE(inode->stated->extra[i]);
    return blocks;
}

struct inode *volume_add_inode(struct volume *volume, const sqfs_inode_generic_t *stated,
                               struct error *error) {
    struct inode *inode =
        stated || FAIL_NO_MEMORY(error) ? POOL_NEW(&volume->pool, struct inode, 1, error) : NULL;
    size_t size = inode ? sizeof *stated + stated->payload_bytes_used : 0;
    if (!inode || !(inode->stated = pool_alloc(&volume->pool, 1, size + 1, error)))
        return NULL;
    memcpy(inode->stated, stated, size);
    inode->stated->payload_bytes_available = stated->payload_bytes_used;
    return inode;
}

struct name *volume_add_name(struct volume *volume, struct name *parent, struct bytes name,
                             struct inode *inode, struct error *error) {
    struct pool *pool = &volume->pool;
    struct name *added = inode ? POOL_NEW(pool, struct name, 1, error) : NULL;
    if (!added)
        return NULL;
    *added = (struct name){.inode = inode, .parent = parent};
    added->path = pool_format(pool, error, "%s%s%.*s", parent ? parent->path : "",
                              parent && parent->parent ? "/" : "", (int)name.size, name.data);
    return added->path &&
                   (!table_get_text(&volume->by_path, added->path) ||
                    FAIL_DAMAGED(error, "the member %.200s appears twice", added->path)) &&
                   table_put_text(pool, &volume->by_path, added->path, added, error) &&
                   VECTOR_PUSH(pool, error, &volume->names, added) &&
                   (!parent || VECTOR_PUSH(pool, error, &parent->children, added))
               ? added
               : NULL;
}

struct listing {
    struct volume *volume;
    sqfs_dir_reader_t *reader;
    struct table by_number;
    struct budget *budget;
    struct error *error;
};

/* A directory with two names could hold itself. */
static bool add_entry(struct listing *listing, struct name *parent, struct bytes name,
                      const sqfs_inode_generic_t *stated) {
    struct volume *volume = listing->volume;
    struct error *error = listing->error;
    const sqfs_u32 *number = &stated->base.inode_number;
    struct inode *inode = table_get(&listing->by_number, bytes_of(number, sizeof *number));
    if (parent && (text_is(name, ".") || text_is(name, "..") || text_contains(name, "/") ||
                   memchr(name.data, 0, name.size)))
        return FAIL_DAMAGED(error, "the path %.200s/%.*s leaves its directory", parent->path,
                            TEXT_ARGUMENT(name));
    if (inode && inode_is(inode, SQFS_INODE_MODE_DIR))
        return FAIL_DAMAGED(error, "a directory of its squashfs has two names");
    bool is_new = !inode;
    return budget_add_member(listing->budget,
                             (parent ? strlen(parent->path) : 0) + name.size +
                                 (is_new ? stated->payload_bytes_used : 0),
                             0, error) &&
           (!is_new || ((inode = volume_add_inode(volume, stated, error)) &&
                        budget_spend(listing->budget, &listing->budget->size, inode_size(inode),
                                     LIMIT_ARCHIVE_SIZE, "bytes once unpacked", error) &&
                        table_put(&volume->pool, &listing->by_number,
                                  bytes_of(&inode->stated->base.inode_number, sizeof *number),
                                  inode, error))) &&
           volume_add_name(volume, parent, name, inode, error);
}

static bool list_directory(struct listing *listing, struct name *directory) {
    int status = sqfs_dir_reader_open_dir(listing->reader, directory->inode->stated, 0);
    bool added = true;
    while (added && !status) {
        sqfs_dir_entry_t *entry = NULL;
        sqfs_inode_generic_t *stated = NULL;
        if (!(status = sqfs_dir_reader_read(listing->reader, &entry)) &&
            !(status = sqfs_dir_reader_get_inode(listing->reader, &stated)))
            added = add_entry(listing, directory, bytes_of(entry->name, entry->size + 1u), stated);
        sqfs_free(entry);
        sqfs_free(stated);
    }
    return added && squashfs_succeeded(status, listing->error);
}

static bool list(struct volume *volume, struct budget *budget,
                 const struct fatbin_callbacks *monitor, struct error *error) {
    struct listing listing = {
        volume, sqfs_dir_reader_create(&volume->super, volume->decompressor, &volume->file, 0),
        .budget = budget, .error = error};
    sqfs_inode_generic_t *root = NULL;
    bool listed =
        (listing.reader || FAIL_NO_MEMORY(error)) &&
        squashfs_succeeded(sqfs_dir_reader_get_root_inode(listing.reader, &root), error) &&
        add_entry(&listing, NULL, bytes_of_text(""), root);
    for (size_t i = 0; listed && i < volume->names.count; i++) {
        struct name *name = volume->names.items[i];
        listed = (i && !inode_is(name->inode, SQFS_INODE_MODE_DIR)) ||
                 (monitor_continue(monitor, error) && list_directory(&listing, name));
    }
    sqfs_free(root);
    sqfs_destroy(listing.reader);
    return listed;
}

/* In place of zlib, which takes twice as long. */
static sqfs_s32 inflate_block(sqfs_compressor_t *self, const sqfs_u8 *in, sqfs_u32 size,
                              sqfs_u8 *out, sqfs_u32 room) {
    (void)self;
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        return SQFS_ERROR_ALLOC;
    size_t made = 0;
    enum libdeflate_result result =
        libdeflate_zlib_decompress(decompressor, in, size, out, room, &made);
    libdeflate_free_decompressor(decompressor);
    return result == LIBDEFLATE_SUCCESS ? (sqfs_s32)made : SQFS_ERROR_COMPRESSOR;
}

static int open_tables(struct volume *volume) {
    sqfs_super_t *super = &volume->super;
    sqfs_file_t *file = &volume->file;
    sqfs_compressor_config_t config;
    int status = sqfs_super_read(super, file);
    if (status)
        return status;
    /* The library would allocate whatever is stated. */
    if (super->bytes_used > volume->stored.size || super->fragment_entry_count > LIMIT_MEMBERS)
        return SQFS_ERROR_CORRUPTED;
    if ((status = sqfs_compressor_config_init(&config, super->compression_id, super->block_size,
                                              SQFS_COMP_FLAG_UNCOMPRESS)) ||
        (status = squashfs_compressor_create(&config, &volume->decompressor)) ||
        (super->flags & SQFS_FLAG_COMPRESSOR_OPTIONS &&
         (status = volume->decompressor->read_options(volume->decompressor, file))))
        return status;
    if (config.id == SQFS_COMP_GZIP)
        volume->decompressor->do_block = inflate_block;
    if (!(volume->ids = sqfs_id_table_create(0)) ||
        !(volume->fragments = sqfs_frag_table_create(0)) ||
        !(volume->data = sqfs_data_reader_create(file, super->block_size, volume->decompressor, 0)))
        return SQFS_ERROR_ALLOC;
    if ((status = sqfs_id_table_read(volume->ids, file, super, volume->decompressor)) ||
        (status = sqfs_frag_table_read(volume->fragments, file, super, volume->decompressor)))
        return status;
    return sqfs_data_reader_load_fragment_table(volume->data, super);
}

bool volume_open(struct volume *volume, struct bytes stored, struct budget *budget,
                 const struct fatbin_callbacks *monitor, struct error *error) {
    *volume = (struct volume){{.read_at = read_at, .get_size = get_size}, .stored = stored};
    return squashfs_succeeded(open_tables(volume), error) && list(volume, budget, monitor, error);
}

void volume_close(struct volume *volume) {
    sqfs_destroy(volume->data);
    sqfs_destroy(volume->fragments);
    sqfs_destroy(volume->ids);
    sqfs_destroy(volume->decompressor);
    pool_free(&volume->pool);
}
