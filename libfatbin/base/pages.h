/* Which pages of its files another process has read. That needs no privilege beyond owning it. */
#ifndef BASE_PAGES_H
#define BASE_PAGES_H

#include "base/pool.h"

/* A part of a file in a process's memory. */
struct mapped_range {
    const char *path; /* It leads to the file from here too. */
    uint64_t inode;   /* 0 if the system does not tell. */
    uint64_t address;
    struct span span; /* In the file. */
};

typedef VECTOR(struct mapped_range) mapped_range_list;

/* Adds those that the process may read. One that has ended has none. */
bool pages_list_ranges(struct pool *pool, uint32_t process, mapped_range_list *ranges,
                       struct error *error);

uint64_t pages_size(void);

/* Sets the byte of each page that is present, and leaves the others. False if this system does not
 * show them. */
bool pages_find_present(uint32_t process, uint64_t address, size_t count, uint8_t *present);

#endif
