/* Runs ptxas once, as a child, which keeps its crashes and its memory apart from ours. */
#ifndef COMPILE_PTXAS_H
#define COMPILE_PTXAS_H

#include "base/process.h"
#include "compile/job.h"

enum attempt_end {
    ATTEMPT_SUCCEEDED,
    ATTEMPT_REFUSED,
    ATTEMPT_OUT_OF_MEMORY,
    ATTEMPT_BROKE, /* A crash, a time-out, or output that is no cubin. */
    ATTEMPT_STOPPED,
};

struct attempt {
    enum attempt_end end;
    const char *message;
    struct cubin cubin;
    struct bytes compressed;
};

/* Sets the job's cache key: a hash of all that the cubin depends on. */
bool ptxas_make_key(struct job *job, struct error *error);

/* Puts the PTX into the scratch directory. */
bool ptxas_prepare(const struct job *job, const char *directory, struct error *error);
/* `request` gives that directory and the limits. The attempt's content lies in the pool. */
bool ptxas_run(struct pool *pool, const struct job *job, struct process_request request,
               struct attempt *attempt, struct error *error);

/* Checks that the bytes are a whole cubin that can serve the job. */
bool ptxas_check_output(const struct job *job, struct bytes bytes, struct cubin *cubin,
                        struct error *error);

#endif
