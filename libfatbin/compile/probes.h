/* Notes in the cache of what a ptxas supports, and of its hash. Finding both out takes a tenth of a
 * second, which is most of a small warm run. */
#ifndef COMPILE_PROBES_H
#define COMPILE_PROBES_H

#include "compile/tools.h"

/* A small file is a script, which may start another program each time. */
static inline bool probes_suit(const struct ptxas *ptxas) {
    return ptxas->file.size >= MIB;
}

/* For a ptxas whose path and version are known. False if there is no note of that very file. */
bool probes_recall(struct pool *pool, const char *directory, struct ptxas *ptxas);
/* For one that has its identity. */
void probes_remember(const char *directory, const struct ptxas *ptxas);

#endif
