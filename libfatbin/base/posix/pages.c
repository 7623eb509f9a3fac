#include "base/pages.h"

#include "base/posix/posix.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    ENTRIES_AT_ONCE = 4096
};

#define PRESENT ((uint64_t)1 << 63)

/* A line is "START-END RIGHTS OFFSET DEVICE INODE PATH". */
static bool read_range(char *line, struct mapped_range *range) {
    char *rest;
    range->address = strtoull(line, &rest, 16);
    range->span.size = strtoull(rest + 1, &rest, 16) - range->address;
    if (strncmp(rest, " r", 2) != 0 || !(rest = strchr(rest + 1, ' ')))
        return false;
    range->span.start = strtoull(rest, &rest, 16);
    if (!*rest || !(rest = strchr(rest + 1, ' ')))
        return false;
    range->inode = strtoull(rest, &rest, 10);
    rest[strcspn(rest, "\n")] = 0;
    range->path = rest + strspn(rest, " ");
    return range->path[0] == '/';
}

/* A process in a container has a root of its own. */
static bool has_own_root(const char *root) {
    return !file_is_same(file_info(root), file_info("/"));
}

bool pages_list_ranges(struct pool *pool, uint32_t process, mapped_range_list *ranges,
                       struct error *error) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/maps", process);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return true;
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/root", process);
    const char *root = has_own_root(path) ? path : "";
    char *line = NULL;
    size_t room = 0;
    bool listed = true;
    while (listed && getline(&line, &room, maps) > 0) {
        struct mapped_range range;
        if (!read_range(line, &range))
            continue;
        /* After a plain chroot, the kernel gives the path as we see it. */
        bool is_ours = !root[0] || file_info(range.path).inode == range.inode;
        range.path = pool_format(pool, error, "%s%s", is_ours ? "" : root, range.path);
        listed = range.path && VECTOR_PUSH(pool, error, ranges, range);
    }
    free(line);
    fclose(maps);
    return listed;
}

uint64_t pages_size(void) {
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

static bool read_pagemap(const char *path, uint64_t address, size_t count, uint8_t *present) {
    uint64_t entries[ENTRIES_AT_ONCE];
    uint64_t first = address / pages_size();
    int pagemap = open(path, O_RDONLY | O_CLOEXEC);
    if (pagemap < 0)
        return false;
    size_t done = 0;
    while (done < count) {
        size_t wanted = MIN(count - done, COUNT_OF(entries)) * sizeof *entries;
        ssize_t got = pread(pagemap, entries, wanted, (off_t)((first + done) * sizeof *entries));
        if (got <= 0)
            break;
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++)
            present[done++] |= (entries[i] & PRESENT) != 0;
    }
    close(pagemap);
    return done == count;
}

/* A process that has just ended shows nothing either, so our own stack tells which it is. */
bool pages_find_present(uint32_t process, uint64_t address, size_t count, uint8_t *present) {
    char path[64];
    uint8_t own = 0;
    if (!read_pagemap("/proc/self/pagemap", (uintptr_t)&own, 1, &own) || !own)
        return false;
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/pagemap", process);
    read_pagemap(path, address, count, present);
    return true;
}
