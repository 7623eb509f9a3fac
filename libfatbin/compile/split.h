/* ptxas's --split-compile, which works on the kernels of one module in several threads. */
#ifndef COMPILE_SPLIT_H
#define COMPILE_SPLIT_H

#include "compile/job.h"

/* For a job that is split by default. The counts of threads between these give one cubin, but for
 * the digit in its note. One thread gives another order of symbols. */
enum {
    SPLIT_FEWEST_THREADS = 2,
    SPLIT_MOST_THREADS = 8,
};

/* About a quarter of the work is reading the PTX and writing the cubin, which one thread does. */
static inline double split_speed(unsigned threads) {
    return 1 / (0.25 + 0.75 / threads);
}

/* Adds the option if the module is large. `wanted` is the user's count, or 0 for the default. */
bool split_if_large(struct pool *pool, struct job *job, uint64_t wanted, struct error *error);
/* The job's options for a run on so many threads. */
bool split_options(struct pool *pool, const struct job *job, unsigned threads, string_list *options,
                   struct error *error);
/* Gives the cubin that the job's own options would have made. */
bool split_settle_cubin(struct pool *pool, const struct job *job, struct bytes *cubin,
                        struct error *error);

#endif
