/* What a module cost to compile, kept in the cache under its PTX alone, so that it also serves
 * another target or ptxas. A note only orders work, so a lost or wrong one changes no output. */
#ifndef COMPILE_COSTS_H
#define COMPILE_COSTS_H

#include "compile/cache.h"
#include "compile/job.h"

/* From a note if there is one, else a guess from the job's size. */
struct cost costs_expect(const struct caches *caches, const struct job *job);
void costs_remember(const struct caches *caches, const struct job *job, struct cost cost);
/* Removes the notes that were last written before this time, in seconds since 1970. */
bool costs_forget(struct pool *pool, const char *directory, int64_t before, struct error *error);

#endif
