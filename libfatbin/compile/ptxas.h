/* The jobs that ptxas does. */
#ifndef COMPILE_PTXAS_H
#define COMPILE_PTXAS_H

#include "compile/attempt.h"

/* Sets the job's cache key: a hash of all that the cubin depends on. */
bool ptxas_make_key(struct job *job, struct error *error);

/* Puts the PTX into the scratch directory. */
bool ptxas_prepare(const struct job *job, const char *directory, struct error *error);
/* attempt_run, in that directory. */
bool ptxas_run(struct pool *pool, const struct job *job, unsigned threads,
               struct process_request request, struct attempt *attempt, struct error *error);

#endif
