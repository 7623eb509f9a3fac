/* Which GPUs have the instructions of a PTX text, and which faults of ptxas those could meet. */
#ifndef FATBIN_INSTRUCTIONS_H
#define FATBIN_INSTRUCTIONS_H

#include "fatbin/fatbin.h"

/* Finds the first instruction that ptxas would refuse under a plain `.target` for this GPU. Sets
 * *phrase to say which, as in "mma.sync needs sm_80", or to NULL if there is none. */
bool instructions_find_lacking(struct pool *pool, const struct entry *ptx, unsigned gpu,
                               const char **phrase, struct error *error);

enum ptx_feature {
    FEATURE_MIN_MAX = 1 << 0,
    FEATURE_NESTED_BRANCHES = 1 << 1,
};

typedef unsigned feature_set;

/* Takes out of the set each feature that the compiled code may have. */
bool instructions_keep_absent(const struct entry *ptx, feature_set *features, struct error *error);

#endif
