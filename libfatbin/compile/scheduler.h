/* Runs jobs on all cores, longest first, under a memory budget. */
#ifndef COMPILE_SCHEDULER_H
#define COMPILE_SCHEDULER_H

#include "compile/spool.h"

struct schedule_limits {
    unsigned workers;
    uint64_t max_memory; /* 0: what is available, which a job that runs alone may exceed. */
    double timeout_seconds;
};

/* Gives every job a result, though perhaps as refused or failed. Fails when cancelled or unable to
 * start.
 */
bool scheduler_run(const job_list *jobs, struct spool *spool, struct schedule_limits limits,
                   const struct fatbin_callbacks *monitor, struct error *error);

#endif
