/* Runs ptxas or a linker once, as a child, which keeps its crashes and its memory apart from ours.
 */
#ifndef COMPILE_ATTEMPT_H
#define COMPILE_ATTEMPT_H

#include "base/process.h"
#include "compile/job.h"

/* A fixed name, so that no path of this machine can reach the cubin. */
#define ATTEMPT_OUTPUT "module.cubin"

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

/* Runs `fixed`, which ends with NULL, and then `more`. `request` gives the directory and the
 * limits. The attempt's content lies in the pool. */
bool attempt_run(struct pool *pool, const struct job *job, const char *const *fixed,
                 const string_list *more, struct process_request request, struct attempt *attempt,
                 struct error *error);

/* Checks that the bytes are a whole cubin that can serve the job. */
bool attempt_check_output(const struct job *job, struct bytes bytes, struct cubin *cubin,
                          struct error *error);

#endif
