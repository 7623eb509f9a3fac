/* The jobs that ptxas does. */
#ifndef COMPILE_PTXAS_H
#define COMPILE_PTXAS_H

#include "compile/attempt.h"

/* Sets the job's cache keys, which hash all that the cubin depends on. Its tokens lie in the pool.
 */
bool ptxas_make_keys(struct pool *pool, struct job *job, struct error *error);

/* Puts the PTX into the scratch directory. */
bool ptxas_prepare(const struct job *job, const char *directory, struct error *error);
/* attempt_run, in that directory. */
bool ptxas_run(struct pool *pool, const struct job *job, unsigned threads,
               struct process_request request, struct attempt *attempt, struct error *error);

#endif
