#include "compile/pace.h"

#include <math.h>

/* This many seconds of measurement weigh as much as the guesses do. */
#define GUESS_WEIGHT 1.0
/* A job that another run has put in the cache takes no time at all. */
#define QUICKEST_PACE 0.02
/* This share of a rank tells as much of its rest as all the other ranks do. */
#define TELLING_SHARE 0.1

bool pace_add_job(struct pool *pool, struct pace *pace, unsigned rank, double guess,
                  struct error *error) {
    while (pace->ranks.count <= rank) {
        if (!VECTOR_PUSH(pool, error, &pace->ranks, (struct pace_of_rank){0}))
            return false;
    }
    pace->ranks.items[rank].guessed += guess;
    pace->all.guessed += guess;
    return true;
}

static void finish(struct pace_of_rank *rank, double guess, double spent) {
    rank->guessed_done += guess;
    rank->spent += spent;
    rank->log_paces += guess * log(MAX(spent / guess, QUICKEST_PACE));
}

void pace_finish_job(struct pace *pace, unsigned rank, double guess, double spent) {
    finish(&pace->ranks.items[rank], guess, spent);
    finish(&pace->all, guess, spent);
}

/* Within a rank the longest jobs come first, and a few of them take three times as long as others
 * of their size. A geometric mean is not skewed by those. The other ranks have such jobs to come.
 */
double pace_factor(const struct pace *pace, unsigned rank) {
    const struct pace_of_rank *own = &pace->ranks.items[rank];
    double others_done = pace->all.guessed_done - own->guessed_done;
    double weight = GUESS_WEIGHT + MIN(others_done, own->guessed * TELLING_SHARE);
    double usual = (GUESS_WEIGHT + pace->all.spent) / (GUESS_WEIGHT + pace->all.guessed_done);
    return exp((own->log_paces + weight * log(usual)) / (weight + own->guessed_done));
}

double pace_seconds_left(const struct pace *pace) {
    double left = 0;
    for (unsigned i = 0; i < pace->ranks.count; i++) {
        const struct pace_of_rank *rank = &pace->ranks.items[i];
        left += (rank->guessed - rank->guessed_done) * pace_factor(pace, i);
    }
    return left;
}
