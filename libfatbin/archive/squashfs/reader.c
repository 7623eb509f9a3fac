#include "archive/squashfs.h"

#include "archive/squashfs/file.h"
#include "base/monitor.h"
#include "base/path.h"

#include <libdeflate.h>

struct ordered {
    const struct name *name;
    int (*compare)(const char *a, const char *b);
};

static int compare_ordered(const void *a, const void *b) {
    const struct ordered *first = a;
    return first->compare(first->name->path, ((const struct ordered *)b)->name->path);
}

static bool describe_link(struct pool *pool, const sqfs_inode_generic_t *stated,
                          struct member *member, struct error *error) {
    const char *link = member->link =
        pool_copy(pool, bytes_of(stated->extra, stated->payload_bytes_used), error);
    char *target =
        link ? pool_format(pool, error, "%s/../%s", link[0] == '/' ? "root" : member->name, link)
             : NULL;
    member->target = target ? path_simplify(target) : NULL;
    return target != NULL;
}

/* A large file that is not wanted is told from another by the sizes of its blocks. A small one has
 * been decompressed anyway, and is hashed. */
static bool read_file(struct volume *volume, const struct inode *inode,
                      const struct unpacking *unpacking, struct member *member,
                      struct error *error) {
    struct volume_file file = {volume, inode, .threads = unpacking->threads};
    member->is_file = true;
    member->size = inode_size(inode);
    member->check = (uint64_t)member->modified << 32 |
                    libdeflate_crc32(0, inode->stated->extra, inode->stated->payload_bytes_used);
    return member_read(
        unpacking, member,
        (struct member_source){.take = volume_take,
                               .context = &file,
                               .ends_with_it = member->size > volume->super.block_size},
        error);
}

static bool offer(struct volume *volume, const struct name *name, const struct unpacking *unpacking,
                  struct error *error) {
    struct inode *inode = name->inode;
    const sqfs_inode_t *base = &inode->stated->base;
    sqfs_u32 facts[3] = {base->mode};
    struct member member = {pool_copy(unpacking->pool, bytes_of_text(name->path), error),
                            .is_directory = inode_is(inode, SQFS_INODE_MODE_DIR),
                            .modified = base->mod_time};
    if (!(member.stated_name = member.name) ||
        !squashfs_succeeded(sqfs_id_table_index_to_id(volume->ids, base->uid_idx, &facts[1]),
                            error) ||
        !squashfs_succeeded(sqfs_id_table_index_to_id(volume->ids, base->gid_idx, &facts[2]),
                            error))
        return false;
    member.attributes = libdeflate_crc32(0, facts, sizeof facts);
    bool is_read = true;
    if (inode_is(inode, SQFS_INODE_MODE_LNK))
        is_read = describe_link(unpacking->pool, inode->stated, &member, error);
    else if (inode->first_path)
        member.target = member.stated_target = inode->first_path;
    else if (inode_is(inode, SQFS_INODE_MODE_REG))
        is_read = read_file(volume, inode, unpacking, &member, error);
    inode->first_path = inode->first_path ? inode->first_path : member.name;
    return is_read && member_offer(unpacking, &member, error);
}

bool squashfs_unpack(struct bytes stored, const struct unpacking *unpacking,
                     int (*compare)(const char *a, const char *b), struct error *error) {
    struct volume volume;
    VECTOR(struct ordered) order = {0};
    bool sound = volume_open(&volume, stored, unpacking->budget, unpacking->monitor, error);
    for (size_t i = 1; sound && i < volume.names.count; i++)
        sound = VECTOR_PUSH(&volume.pool, error, &order,
                            (struct ordered){volume.names.items[i], compare});
    VECTOR_SORT(&order, compare_ordered);
    FOR_EACH (each, &order)
        sound = sound && monitor_continue(unpacking->monitor, error) &&
                offer(&volume, each->name, unpacking, error);
    volume_close(&volume);
    return sound;
}
