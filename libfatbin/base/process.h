/* Child processes. No shell is involved, and none outlives its caller. */
#ifndef BASE_PROCESS_H
#define BASE_PROCESS_H

#include "base/pool.h"

struct process_request {
    const char *const *arguments; /* The program's absolute path first; NULL last. */
    const char *directory;
    double timeout_seconds; /* 0 for none. */
    /* May be NULL. Called about ten times a second; returning false kills the child. */
    bool (*watch)(void *context, uint64_t resident_bytes);
    void *context;
    bool has_large_heap; /* Its allocator is asked for huge pages, where there is a way to. */
};

enum process_end {
    PROCESS_EXITED,
    PROCESS_CRASHED,
    PROCESS_KILLED, /* From outside, which is what the system does when memory runs out. */
    PROCESS_TIMED_OUT,
    PROCESS_STOPPED_BY_WATCH,
};

struct process_result {
    enum process_end end;
    int code;            /* The exit status, or the signal. */
    struct bytes output; /* Both streams; of a long output, the start and the end. */
};

/* Fails only when the child could not be started or observed. */
bool process_run(struct pool *pool, const struct process_request *request,
                 struct process_result *result, struct error *error);

static inline bool process_succeeded(const struct process_result *result) {
    return result->end == PROCESS_EXITED && result->code == 0;
}

#endif
