/* Watching a child process: the part of process.h that all systems share. */
#ifndef BASE_SUPERVISION_H
#define BASE_SUPERVISION_H

#include "base/process.h"

enum {
    TRANSCRIPT_LIMIT = 64 * 1024,
    WATCH_INTERVAL_MS = 100,
};

/* What a child has printed. */
struct transcript {
    char *text;
    size_t size;
};

bool transcript_start(struct transcript *transcript, struct pool *pool, struct error *error);
/* Returns how much may be added, which is never 0. */
size_t transcript_make_room(struct transcript *transcript);
/* With a NUL after it. */
struct bytes transcript_bytes(struct transcript *transcript);

/* Returns when the child has ended or must be killed. `has_ended` collects its output, and waits
 * for WATCH_INTERVAL_MS at most. */
enum process_end supervise(const struct process_request *request, bool (*has_ended)(void *child),
                           uint64_t (*memory_in_use)(void *child), void *child);

#endif
