/* One compilation: what goes in, and what came of it. */
#ifndef COMPILE_JOB_H
#define COMPILE_JOB_H

#include "compile/toolchain.h"
#include "container/cubin.h"

enum job_state {
    JOB_WAITING,
    JOB_COMPILED,
    JOB_CACHED,
    JOB_REFUSED, /* ptxas found fault with the PTX. */
    JOB_FAILED,  /* Something else went wrong. */
};

struct job_result {
    enum job_state state;
    enum fatbin_status status; /* If failed. */
    const char *message;       /* If refused or failed. */
    struct cubin cubin;
    struct span stored; /* Where the batch keeps the compressed cubin. */
};

struct job {
    struct entry ptx;
    struct arch target;
    string_list options;
    const struct ptxas *ptxas;

    struct digest key;
    struct job_result result;
};

#endif
