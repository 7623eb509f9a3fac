/* Finds the modules that a process has used. To compile or load one, the driver must read it, and
 * the system knows which pages a process has read. */
#ifndef USAGE_WATCHER_H
#define USAGE_WATCHER_H

#include "fatbin/targets.h"
#include "usage/usage.h"

/* It starts with `usage` and `gpus`. */
struct watcher {
    struct usage *usage;
    arch_list gpus; /* The cubins that these pick count too. */
    struct pool pool;
    struct table files;
    double seconds_reading; /* In files that it met for the first time. */
};

/* A family's visitor. It adds to the usage. */
bool watcher_visit(void *watcher, uint32_t process, struct error *error);

#endif
