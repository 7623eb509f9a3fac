/* All the jobs of one run. Each distinct one comes from the cache or is compiled, once. */
#ifndef COMPILE_BATCH_H
#define COMPILE_BATCH_H

#include "compile/scheduler.h"
#include "compile/tally.h"

/* A zeroed batch is empty. */
struct batch {
    struct pool pool;
    job_list jobs; /* For ptxas. */
    job_list links;
    job_list distinct; /* One of `jobs` for each key, once they have been looked up. */
    struct spool spool;
    uint64_t split_compile;    /* Threads for ptxas on a large module; 0 for the default. */
    bool links_early;          /* A link runs once its members are done, and not at the end. */
    struct fatbin_shard shard; /* If it has a count, only its share is run, and no link. */
    struct cache_tally tally;  /* What it adds to the cache's. */
};

static inline bool batch_is_empty(const struct batch *batch) {
    return !batch->jobs.count && !batch->links.count;
}

/* The job must outlive the batch's use. A link brings its members along. A job that cannot be
 * added has failed. */
bool batch_add(struct batch *batch, struct job *job, struct error *error);
/* Gives each job its key, and its result if the cache has that. */
bool batch_look_up(struct batch *batch, struct caches caches, unsigned threads,
                   const struct fatbin_callbacks *monitor, struct error *error);
/* Whether any that were looked up still wait for ptxas. */
bool batch_has_jobs_to_run(const struct batch *batch);
/* The look-up comes first. A job that is refused or fails does not fail the run. */
bool batch_run(struct batch *batch, struct schedule_limits limits, struct interlude interlude,
               const struct fatbin_callbacks *monitor, struct error *error);
/* Empties it for the next jobs. The shard's counts and the tally go on. */
void batch_close(struct batch *batch);

#endif
