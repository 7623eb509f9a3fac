/* An open squashfs, with all its names and inodes listed. */
#ifndef ARCHIVE_SQUASHFS_VOLUME_H
#define ARCHIVE_SQUASHFS_VOLUME_H

#include "archive/member.h"
#include "base/table.h"

#include <sqfs/block.h>
#include <sqfs/compressor.h>
#include <sqfs/error.h>
#include <sqfs/frag_table.h>
#include <sqfs/id_table.h>
#include <sqfs/inode.h>
#include <sqfs/io.h>
#include <sqfs/super.h>

#define SQUASHFS_NONE UINT32_MAX /* For the index of a fragment or of extended attributes. */

/* Hard links share one. */
struct inode {
    sqfs_inode_generic_t *stated;
    const char *first_path;   /* The reader's. */
    const struct member *new; /* The rest is the writer's. */
    uint32_t number;
    uint64_t reference;
    bool is_written;
};

typedef VECTOR(struct name *) name_list;

struct name {
    const char *path; /* "" for the root. */
    struct inode *inode;
    struct name *parent;
    name_list children;
    bool goes;
};

/* It must not move once it is open. */
struct volume {
    sqfs_file_t file; /* First, so that libsquashfs's calls lead here. */
    struct bytes stored;
    struct pool pool;
    sqfs_super_t super;
    sqfs_compressor_t *decompressor;
    sqfs_id_table_t *ids;
    sqfs_frag_table_t *fragments;
    sqfs_data_reader_t *data;
    uint8_t *room;   /* For the one file that is being read. */
    name_list names; /* A directory comes before all that is in it. */
    struct table by_path;
};

/* Close it even if this fails. */
bool volume_open(struct volume *volume, struct bytes stored, struct budget *budget,
                 const struct fatbin_callbacks *monitor, struct error *error);
void volume_close(struct volume *volume);

/* Takes a copy of `stated`, which may be the NULL of a failed allocation. */
struct inode *volume_add_inode(struct volume *volume, const sqfs_inode_generic_t *stated,
                               struct error *error);
/* Fails if the name is taken. `parent` is NULL for the root. */
struct name *volume_add_name(struct volume *volume, struct name *parent, struct bytes name,
                             struct inode *inode, struct error *error);

/* For what a function of libsquashfs returns. */
bool squashfs_succeeded(int status, struct error *error);

static inline bool inode_is(const struct inode *inode, unsigned kind) {
    return (inode->stated->base.mode & SQFS_INODE_MODE_MASK) == kind;
}

/* These two are for a regular file. The blocks do not include its tail, if that is a fragment. */
uint64_t inode_size(const struct inode *inode);
struct span inode_blocks(const struct inode *inode);

#endif
