/* The tables follow the data in the order that the kernel demands. */
#include "archive/squashfs.h"

#include "archive/squashfs/file.h"
#include "archive/squashfs/lzo.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/stream.h"

#include <sqfs/block_processor.h>
#include <sqfs/block_writer.h>
#include <sqfs/dir_writer.h>
#include <sqfs/meta_writer.h>
#include <sqfs/xattr.h>

#define DEVICE_BLOCK_SIZE (4 * KIB)
#define NO_TABLE UINT64_MAX

/* mksquashfs's defaults are several times slower. A level that the file states is kept. */
enum {
    GZIP_LEVEL = 6,
    ZSTD_LEVEL = 9,
};

struct moved {
    uint64_t start;
    uint64_t new_start;
};

/* libsquashfs's LZ4 lets a tiny block grow, which unsquashfs refuses. */
struct table_compressor {
    sqfs_compressor_t base;
    sqfs_compressor_t *inner; /* NULL where the tables are not compressed. */
};

static sqfs_s32 compress_table(sqfs_compressor_t *base, const sqfs_u8 *in, sqfs_u32 size,
                               sqfs_u8 *out, sqfs_u32 room) {
    sqfs_compressor_t *inner = ((struct table_compressor *)base)->inner;
    sqfs_s32 made = inner ? inner->do_block(inner, in, size, out, room) : 0;
    return made < (sqfs_s32)size ? made : 0;
}

struct writing {
    sqfs_file_t file; /* First, so that libsquashfs's calls lead here. */
    const struct squashfs_rewrite *rewrite;
    struct draft *draft;
    uint64_t start; /* In the draft. */
    struct error *error;
    bool has_write_failed;
    struct volume volume;
    sqfs_super_t super;
    sqfs_compressor_t *compressor;
    struct table_compressor for_tables;
    VECTOR(struct moved) moved;
};

static sqfs_u64 get_size(const sqfs_file_t *file) {
    const struct writing *writing = (const struct writing *)file;
    return draft_size(writing->draft) - writing->start;
}

static int write_at(sqfs_file_t *file, sqfs_u64 offset, const void *data, size_t size) {
    struct writing *writing = (struct writing *)file;
    writing->has_write_failed |=
        offset == get_size(file)
            ? !draft_append(writing->draft, bytes_of(data, size), writing->error)
            : !draft_overwrite(writing->draft, writing->start + offset, bytes_of(data, size),
                               writing->error);
    return writing->has_write_failed ? SQFS_ERROR_IO : 0;
}

static int keep_size(sqfs_file_t *file, sqfs_u64 size) {
    return size == get_size(file) ? 0 : SQFS_ERROR_UNSUPPORTED;
}

static bool succeeded(struct writing *writing, int status) {
    return !writing->has_write_failed && squashfs_succeeded(status, writing->error);
}

static bool copy(struct writing *writing, uint64_t start, uint64_t size) {
    struct bytes part = {0};
    return (bytes_slice(writing->volume.stored, start, size, &part) ||
            succeeded(writing, SQFS_ERROR_OUT_OF_BOUNDS)) &&
           stream_append(writing->draft, part, writing->rewrite->monitor, writing->error);
}

/* It belongs to whoever owns the root. */
static bool add_member(struct writing *writing, const struct member *member) {
    struct volume *volume = &writing->volume;
    const char *name = path_name(member->name);
    struct name *parent = table_get(
        &volume->by_path,
        bytes_of(member->name, name > member->name ? (size_t)(name - member->name) - 1 : 0));
    sqfs_inode_generic_t stated = {.base = volume->names.items[0]->inode->stated->base};
    stated.base.type = member->is_directory ? SQFS_INODE_DIR : SQFS_INODE_FILE;
    stated.base.mode =
        member->is_directory ? SQFS_INODE_MODE_DIR | 0755 : SQFS_INODE_MODE_REG | 0644;
    if (!parent || !inode_is(parent->inode, SQFS_INODE_MODE_DIR))
        return FAIL_DAMAGED(writing->error, "it has no directory for %s", member->name);
    return volume_add_name(volume, parent, bytes_of_text(name),
                           volume_add_inode(volume, &stated, writing->error), writing->error);
}

static bool apply_fates(struct writing *writing) {
    FOR_EACH (member, writing->rewrite->members) {
        if (member->is_added && !add_member(writing, member))
            return false;
        struct name *name = table_get_text(&writing->volume.by_path, member->name);
        if (!name)
            return FAIL_WITH(writing->error, FATBIN_ERROR_SYSTEM, "run again",
                             "something else changed it meanwhile");
        name->goes = member->fate == MEMBER_GOES;
        if (member->fate == MEMBER_CHANGES && !member->is_directory)
            name->inode->new = member;
    }
    for (size_t i = 1; i < writing->volume.names.count; i++)
        writing->volume.names.items[i]->goes |= writing->volume.names.items[i]->parent->goes;
    return true;
}

static bool has_old_blocks(const struct name *name) {
    return !name->goes && !name->inode->new &&inode_is(name->inode, SQFS_INODE_MODE_REG) &&
           inode_blocks(name->inode).size;
}

static struct span fragment_at(const struct volume *volume, sqfs_u32 index) {
    sqfs_fragment_t fragment = {0};
    sqfs_frag_table_lookup(volume->fragments, index, &fragment);
    return (struct span){fragment.start_offset, SQFS_ON_DISK_BLOCK_SIZE(fragment.size)};
}

static uint64_t new_start_of(const struct writing *writing, uint64_t start) {
    size_t count = VECTOR_COUNT_UP_TO(&writing->moved, start, start);
    const struct moved *moved = count ? &writing->moved.items[count - 1] : NULL;
    return moved ? moved->new_start + (start - moved->start) : 0;
}

/* Equal files share their blocks, so the spans may overlap. */
static bool copy_old_data(struct writing *writing) {
    struct volume *volume = &writing->volume;
    span_list spans = {0};
    bool copied = true;
    FOR_EACH (name, &volume->names)
        copied = copied &&
                 (!has_old_blocks(*name) ||
                  VECTOR_PUSH(&volume->pool, writing->error, &spans, inode_blocks((*name)->inode)));
    for (sqfs_u32 i = 0; copied && i < sqfs_frag_table_get_size(volume->fragments); i++)
        copied = VECTOR_PUSH(&volume->pool, writing->error, &spans, fragment_at(volume, i));
    VECTOR_SORT(&spans, compare_spans);
    uint64_t done = 0;
    FOR_EACH (span, &spans) {
        uint64_t end = span->start + span->size;
        if (copied && (span->start > done || !writing->moved.count))
            copied = VECTOR_PUSH(&volume->pool, writing->error, &writing->moved,
                                 (struct moved){span->start, get_size(&writing->file)});
        done = MAX(done, span->start);
        copied = copied && (end <= done || copy(writing, done, end - done));
        done = MAX(done, end);
    }
    return copied;
}

static bool compress(struct writing *writing, sqfs_block_processor_t *processor,
                     struct bytes content, sqfs_inode_generic_t **made) {
    sqfs_u32 flags =
        SQFS_BLK_DONT_FRAGMENT | SQFS_BLK_DONT_DEDUPLICATE | SQFS_BLK_DONT_HASH |
        (writing->super.flags & SQFS_FLAG_UNCOMPRESSED_DATA ? SQFS_BLK_DONT_COMPRESS : 0);
    bool sound = succeeded(writing, sqfs_block_processor_begin_file(processor, made, NULL, flags));
    for (; sound && content.size; content = bytes_from(content, MIB))
        sound = monitor_continue(writing->rewrite->monitor, writing->error) &&
                succeeded(writing, sqfs_block_processor_append(processor, content.data,
                                                               MIN(content.size, MIB)));
    return sound && succeeded(writing, sqfs_block_processor_end_file(processor)) &&
           succeeded(writing, sqfs_block_processor_sync(processor));
}

/* The inode gets the blocks of `made`, and keeps all else. */
static bool take_blocks(struct writing *writing, struct inode *inode,
                        const sqfs_inode_generic_t *made) {
    const struct inode *copy = volume_add_inode(&writing->volume, made, writing->error);
    sqfs_inode_generic_t *old = inode->stated;
    sqfs_u32 attributes = SQUASHFS_NONE;
    if (!copy)
        return false;
    sqfs_inode_get_xattr_index(old, &attributes);
    sqfs_inode_make_extended(old);
    sqfs_inode_make_extended(inode->stated = copy->stated);
    inode->stated->base = old->base;
    if (writing->rewrite->modified >= 0)
        inode->stated->base.mod_time = (sqfs_u32)writing->rewrite->modified;
    inode->stated->data.file_ext.nlink = old->data.file_ext.nlink;
    inode->stated->data.file_ext.xattr_idx = attributes;
    return true;
}

static bool write_new_data(struct writing *writing) {
    struct volume *volume = &writing->volume;
    unsigned threads = writing->rewrite->threads;
    sqfs_block_writer_t *blocks = sqfs_block_writer_create(&writing->file, DEVICE_BLOCK_SIZE, 0);
    sqfs_block_processor_t *processor =
        blocks ? sqfs_block_processor_create(writing->super.block_size, writing->compressor,
                                             threads, (size_t)4 * threads, blocks, NULL)
               : NULL;
    sqfs_inode_generic_t *made = NULL;
    struct table by_digest = {0};
    bool written = processor || FAIL_NO_MEMORY(writing->error);
    FOR_EACH (member, writing->rewrite->members) {
        const struct name *name = table_get_text(&volume->by_path, member->name);
        if (!written || name->inode->new != member)
            continue;
        struct bytes digest = digest_bytes(&member->new_digest);
        const struct inode *equal = table_get(&by_digest, digest);
        sqfs_free(made);
        made = NULL;
        written = (equal || compress(writing, processor, member->new_content, &made)) &&
                  take_blocks(writing, name->inode, equal ? equal->stated : made) &&
                  table_put(&volume->pool, &by_digest, digest, name->inode, writing->error);
    }
    sqfs_destroy(processor);
    sqfs_destroy(blocks);
    sqfs_free(made);
    return written;
}

struct tables {
    sqfs_meta_writer_t *inodes;
    sqfs_meta_writer_t *directories;
    sqfs_dir_writer_t *entries;
};

static int write_inode(const struct tables *tables, struct inode *inode,
                       sqfs_inode_generic_t *stated) {
    sqfs_u64 block;
    sqfs_u32 offset;
    sqfs_meta_writer_get_position(tables->inodes, &block, &offset);
    inode->reference = block << 16 | offset;
    inode->is_written = true;
    stated->base.inode_number = inode->number;
    return sqfs_meta_writer_write_inode(tables->inodes, stated);
}

static int compare_names(const void *a, const void *b) {
    return strcmp((*(struct name *const *)a)->path, (*(struct name *const *)b)->path);
}

static int write_entries(struct writing *writing, const struct tables *tables,
                         struct name *directory, sqfs_u32 *links) {
    int status = sqfs_dir_writer_begin(tables->entries, 0);
    VECTOR_SORT(&directory->children, compare_names);
    FOR_EACH (child, &directory->children) {
        struct inode *inode = (*child)->inode;
        if (status || (*child)->goes)
            continue;
        *links += inode_is(inode, SQFS_INODE_MODE_DIR);
        if (!inode->is_written && has_old_blocks(*child))
            sqfs_inode_set_file_block_start(inode->stated,
                                            new_start_of(writing, inode_blocks(inode).start));
        if (inode->is_written || !(status = write_inode(tables, inode, inode->stated)))
            status =
                sqfs_dir_writer_add_entry(tables->entries, path_name((*child)->path), inode->number,
                                          inode->reference, inode->stated->base.mode);
    }
    return status ? status : sqfs_dir_writer_end(tables->entries);
}

/* The directories in it have been written. */
static int write_directory(struct writing *writing, const struct tables *tables,
                           struct name *directory) {
    const sqfs_inode_generic_t *old = directory->inode->stated;
    sqfs_u32 links = 2;
    sqfs_u32 attributes = SQUASHFS_NONE;
    int status = write_entries(writing, tables, directory, &links);
    sqfs_inode_get_xattr_index(old, &attributes);
    sqfs_inode_generic_t *made =
        status ? NULL
               : sqfs_dir_writer_create_inode(tables->entries, 0, attributes,
                                              directory->parent ? directory->parent->inode->number
                                                                : writing->super.inode_count + 1);
    if (!made)
        return status ? status : SQFS_ERROR_ALLOC;
    sqfs_u16 type = made->base.type;
    made->base = old->base;
    made->base.type = type;
    *(type == SQFS_INODE_DIR ? &made->data.dir.nlink : &made->data.dir_ext.nlink) = links;
    status = write_inode(tables, directory->inode, made);
    sqfs_free(made);
    return status;
}

static int write_inodes(struct writing *writing, const struct tables *tables) {
    const name_list *names = &writing->volume.names;
    sqfs_super_t *super = &writing->super;
    int status = 0;
    super->inode_count = 0;
    for (size_t i = names->count; i--;) {
        if (!names->items[i]->goes && !names->items[i]->inode->number)
            names->items[i]->inode->number = ++super->inode_count;
    }
    super->inode_table_start = get_size(&writing->file);
    for (size_t i = names->count; !status && i--;) {
        if (!names->items[i]->goes && inode_is(names->items[i]->inode, SQFS_INODE_MODE_DIR))
            status = write_directory(writing, tables, names->items[i]);
    }
    if (status || (status = sqfs_meta_writer_flush(tables->inodes)) ||
        (status = sqfs_meta_writer_flush(tables->directories)))
        return status;
    super->root_inode_ref = names->items[0]->inode->reference;
    super->directory_table_start = get_size(&writing->file);
    return sqfs_meta_write_write_to_file(tables->directories);
}

/* It is written from a copy, since the old one is needed to read back. */
static int write_fragment_table(struct writing *writing) {
    sqfs_frag_table_t *table = sqfs_frag_table_create(0);
    int status = table ? 0 : SQFS_ERROR_ALLOC;
    for (sqfs_u32 i = 0; !status && i < sqfs_frag_table_get_size(writing->volume.fragments); i++) {
        sqfs_fragment_t fragment;
        sqfs_frag_table_lookup(writing->volume.fragments, i, &fragment);
        status = sqfs_frag_table_append(table, new_start_of(writing, fragment.start_offset),
                                        fragment.size, NULL);
    }
    if (!status)
        status = sqfs_frag_table_write(table, &writing->file, &writing->super,
                                       &writing->for_tables.base);
    /* As mksquashfs has it, and unsquashfs expects. */
    if (!writing->super.fragment_entry_count)
        writing->super.fragment_table_start = get_size(&writing->file);
    sqfs_destroy(table);
    return status;
}

static bool write_tables(struct writing *writing) {
    sqfs_super_t *super = &writing->super;
    sqfs_file_t *file = &writing->file;
    bool is_exported = super->export_table_start != NO_TABLE;
    sqfs_compressor_t *compressor = &writing->for_tables.base;
    writing->for_tables = (struct table_compressor){
        {.do_block = compress_table},
        super->flags & SQFS_FLAG_UNCOMPRESSED_INODES ? NULL : writing->compressor};
    struct tables tables = {
        sqfs_meta_writer_create(file, compressor, 0),
        .directories = sqfs_meta_writer_create(file, compressor, SQFS_META_WRITER_KEEP_IN_MEMORY)};
    if (tables.inodes && tables.directories)
        tables.entries = sqfs_dir_writer_create(
            tables.directories, is_exported ? SQFS_DIR_WRITER_CREATE_EXPORT_TABLE : 0);
    bool written =
        (tables.entries || FAIL_NO_MEMORY(writing->error)) &&
        succeeded(writing, write_inodes(writing, &tables)) &&
        succeeded(writing, write_fragment_table(writing)) &&
        (!is_exported ||
         succeeded(writing, sqfs_dir_writer_write_export_table(tables.entries, file, compressor,
                                                               super->inode_count,
                                                               super->root_inode_ref, super))) &&
        succeeded(writing, sqfs_id_table_write(writing->volume.ids, file, super, compressor));
    sqfs_destroy(tables.entries);
    sqfs_destroy(tables.directories);
    sqfs_destroy(tables.inodes);
    return written;
}

/* Their blocks are copied, so that each inode keeps its index. Only the list of blocks moves. */
static bool copy_attributes(struct writing *writing) {
    const sqfs_super_t *old = &writing->volume.super;
    struct bytes list;
    if (old->xattr_id_table_start == NO_TABLE)
        return true;
    if (!bytes_slice(writing->volume.stored, old->xattr_id_table_start,
                     old->bytes_used - old->xattr_id_table_start, &list) ||
        list.size < sizeof(sqfs_xattr_id_table_t))
        return succeeded(writing, SQFS_ERROR_CORRUPTED);
    uint64_t start = load64(list.data);
    uint64_t shift = get_size(&writing->file) - start;
    struct buffer moved = {.pool = &writing->volume.pool, .error = writing->error};
    for (size_t i = 0; i < list.size / sizeof shift; i++)
        buffer_integer(&moved, load64(list.data + i * sizeof shift) + (i == 1 ? 0 : shift),
                       sizeof shift);
    writing->super.xattr_id_table_start += shift;
    return !moved.failed && copy(writing, start, old->xattr_id_table_start - start) &&
           draft_append(writing->draft, buffer_bytes(&moved), writing->error);
}

/* The compressor's options follow the superblock, as a block of metadata. */
static bool begin(struct writing *writing) {
    const struct volume *volume = &writing->volume;
    sqfs_compressor_config_t config;
    bool has_options = volume->super.flags & SQFS_FLAG_COMPRESSOR_OPTIONS;
    size_t size = sizeof volume->super;
    writing->super = volume->super;
    volume->decompressor->get_configuration(volume->decompressor, &config);
    config.flags &= (sqfs_u16)~SQFS_COMP_FLAG_UNCOMPRESS;
    if (has_options)
        size += 2 + (load16(volume->stored.data + size) & 0x7FFFu);
    else if (config.id == SQFS_COMP_GZIP || config.id == SQFS_COMP_ZSTD)
        config.level = config.id == SQFS_COMP_GZIP ? GZIP_LEVEL : ZSTD_LEVEL;
    return succeeded(writing, squashfs_compressor_create(&config, &writing->compressor)) &&
           copy(writing, 0, size);
}

static bool finish(struct writing *writing) {
    writing->super.flags = writing->volume.super.flags;
    writing->super.bytes_used = get_size(&writing->file);
    return succeeded(writing, sqfs_super_write(&writing->super, &writing->file)) &&
           draft_append(writing->draft,
                        bytes_of(NULL, -writing->super.bytes_used % DEVICE_BLOCK_SIZE),
                        writing->error);
}

static bool are_same_bytes(const struct volume *a, struct span in_a, const struct volume *b,
                           struct span in_b) {
    struct bytes first;
    struct bytes second;
    return (!in_a.size && !in_b.size) ||
           (bytes_slice(a->stored, in_a.start, in_a.size, &first) &&
            bytes_slice(b->stored, in_b.start, in_b.size, &second) && bytes_equal(first, second));
}

static bool has_content(struct volume_file file, struct bytes meant) {
    struct error ignored;
    struct bytes block = {.size = 1};
    while (block.size && volume_take(&file, DECODER_BLOCK_SIZE, &block, &ignored) &&
           bytes_start_with(meant, block))
        meant = bytes_from(meant, block.size);
    return !meant.size && !block.size;
}

/* All that its user sees of an inode, but its content. */
struct facts {
    uint64_t size;
    uint32_t mode, owner, group, time, attributes, fragment, fragment_offset, payload_size;
};

static struct facts facts_of(const struct volume *volume, const struct inode *inode) {
    const sqfs_inode_generic_t *stated = inode->stated;
    struct facts facts = {inode_size(inode), stated->base.mode, .time = stated->base.mod_time};
    sqfs_id_table_index_to_id(volume->ids, stated->base.uid_idx, &facts.owner);
    sqfs_id_table_index_to_id(volume->ids, stated->base.gid_idx, &facts.group);
    sqfs_inode_get_xattr_index(stated, &facts.attributes);
    sqfs_inode_get_frag_location(stated, &facts.fragment, &facts.fragment_offset);
    facts.payload_size = inode_is(inode, SQFS_INODE_MODE_DIR) ? 0 : stated->payload_bytes_used;
    return facts;
}

static bool is_as_meant(struct volume *found, const struct name *own, const struct volume *old,
                        const struct name *meant, unsigned threads) {
    struct facts facts[] = {facts_of(found, own->inode), facts_of(old, meant->inode)};
    if (!bytes_equal(bytes_of(&facts[0], sizeof *facts), bytes_of(&facts[1], sizeof *facts)) ||
        own->inode->stated->base.inode_number != meant->inode->number ||
        memcmp(own->inode->stated->extra, meant->inode->stated->extra, facts->payload_size) != 0)
        return false;
    return meant->inode->new
               ? has_content((struct volume_file){found, own->inode, .threads = threads},
                             meant->inode->new->new_content)
               : !has_old_blocks(meant) || are_same_bytes(found, inode_blocks(own->inode), old,
                                                          inode_blocks(meant->inode));
}

/* Against the input as it is read anew, since writing has changed what was listed. */
static bool compare(struct writing *writing, struct volume *found, const struct volume *old) {
    size_t count = 0;
    FOR_EACH (each, &writing->volume.names) {
        const struct name *meant = *each;
        const struct name *own = table_get_text(&found->by_path, meant->path);
        const struct name *before = table_get_text(&old->by_path, meant->path);
        count += !meant->goes;
        if (before && !meant->inode->new)
            meant->inode->stated = before->inode->stated;
        if (!meant->goes &&
            !(own && is_as_meant(found, own, old, meant, writing->rewrite->threads)))
            return FAIL_DAMAGED(writing->error, "the member %s differs", meant->path);
    }
    for (sqfs_u32 i = 0; i < sqfs_frag_table_get_size(old->fragments); i++) {
        if (!are_same_bytes(found, fragment_at(found, i), old, fragment_at(old, i)))
            return FAIL_DAMAGED(writing->error, "a block of small files differs");
    }
    return count == found->names.count || FAIL_DAMAGED(writing->error, "it has too many members");
}

static bool reads_back(struct writing *writing) {
    const struct fatbin_callbacks *monitor = writing->rewrite->monitor;
    struct blob *written = blob_of_draft(writing->draft, writing->error);
    struct volume found = {0};
    struct volume old = {0};
    bool sound =
        written &&
        volume_open(&found, bytes_from(written->bytes, writing->start), &(struct budget){0},
                    monitor, writing->error) &&
        volume_open(&old, writing->volume.stored, &(struct budget){0}, monitor, writing->error) &&
        compare(writing, &found, &old);
    volume_close(&old);
    volume_close(&found);
    blob_release(&written);
    return sound || error_blame_output(writing->error);
}

bool squashfs_rewrite(const struct squashfs_rewrite *rewrite, struct draft *draft,
                      struct error *error) {
    struct writing writing = {{.write_at = write_at, .get_size = get_size, .truncate = keep_size},
                              rewrite,
                              draft,
                              draft_size(draft),
                              .error = error};
    bool written = volume_open(&writing.volume, rewrite->stored, &(struct budget){0},
                               rewrite->monitor, error) &&
                   apply_fates(&writing) && begin(&writing) && copy_old_data(&writing) &&
                   write_new_data(&writing) && write_tables(&writing) &&
                   copy_attributes(&writing) && finish(&writing) && reads_back(&writing);
    sqfs_destroy(writing.compressor);
    volume_close(&writing.volume);
    return written;
}
