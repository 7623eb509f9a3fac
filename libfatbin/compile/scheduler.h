/* Runs jobs on all cores, by rank and then longest first, under a memory budget. */
#ifndef COMPILE_SCHEDULER_H
#define COMPILE_SCHEDULER_H

#include "compile/spool.h"

struct schedule_limits {
    unsigned workers;
    uint64_t max_memory; /* 0: what is available, which a job that runs alone may exceed. */
    double timeout_seconds;
};

/* What the caller does every few seconds while jobs run. It may look at any job, and use the
 * results that are there. A failure ends the run. */
struct interlude {
    bool (*act)(void *context, struct error *error); /* May be NULL. */
    void *context;
};

/* Gives every job that has no sibling a result, though perhaps as refused or failed. Fails when
 * cancelled or unable to start. */
bool scheduler_run(const job_list *jobs, struct spool *spool, struct schedule_limits limits,
                   struct interlude interlude, const struct fatbin_callbacks *monitor,
                   struct error *error);

#endif
