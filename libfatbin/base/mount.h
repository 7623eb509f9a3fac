/* Which file system a path lies on. */
#ifndef BASE_MOUNT_H
#define BASE_MOUNT_H

#include "base/pool.h"

struct mount {
    const char *point;
    uint64_t id; /* It tells the file system from another that may be mounted there. */
    /* A program on another machine may lose a file that it has open, once that is deleted. */
    bool is_remote;
};

/* The path is absolute, has no link in it, and is there. */
bool mount_find(struct pool *pool, const char *path, struct mount *mount, struct error *error);

#endif
