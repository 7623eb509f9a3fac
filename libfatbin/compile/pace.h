/* How long the jobs that are left will take, going by those that are done. Size predicts time
 * badly, and differently for each library, so each rank of jobs has a pace of its own. */
#ifndef COMPILE_PACE_H
#define COMPILE_PACE_H

#include "base/pool.h"

/* All of these are seconds of one core. */
struct pace_of_rank {
    double guessed;
    double guessed_done;
    double spent;
    double log_paces; /* Of the jobs that are done, each times its guess. */
};

/* A zeroed one has no jobs. */
struct pace {
    VECTOR(struct pace_of_rank) ranks;
    struct pace_of_rank all;
};

bool pace_add_job(struct pool *pool, struct pace *pace, unsigned rank, double guess,
                  struct error *error);
void pace_finish_job(struct pace *pace, unsigned rank, double guess, double spent);

/* What a guess for such a job is to be multiplied by. */
double pace_factor(const struct pace *pace, unsigned rank);
/* For all jobs that are not done, as if none had started. */
double pace_seconds_left(const struct pace *pace);

#endif
