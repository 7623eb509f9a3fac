/* The content of a file in a squashfs. Its blocks are decompressed ahead, on all cores. */
#ifndef ARCHIVE_SQUASHFS_FILE_H
#define ARCHIVE_SQUASHFS_FILE_H

#include "archive/squashfs/volume.h"

/* Set the first three fields. A volume has room for one at a time. */
struct volume_file {
    struct volume *volume;
    const struct inode *inode;
    unsigned threads;
    uint64_t offset;      /* Of what has been decompressed. */
    uint64_t stored_size; /* Of the blocks that gave it. */
    struct bytes ready;   /* That has not been taken yet. */
};

/* For member_read. */
bool volume_take(void *file, size_t size, struct bytes *block, struct error *error);

#endif
