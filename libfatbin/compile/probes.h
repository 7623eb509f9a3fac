/* Notes in the cache of what a ptxas supports, and of its hash. Finding both out takes a tenth of a
 * second, which is most of a small warm run. */
#ifndef COMPILE_PROBES_H
#define COMPILE_PROBES_H

#include "compile/toolchain.h"

/* For a ptxas whose path and version are known. False if there is no note of that very file. */
bool probes_recall(struct pool *pool, const char *directory, struct ptxas *ptxas);
/* For each that has none yet. A failure only costs the next run that time. */
void probes_remember(const char *directory, struct toolchains *toolchains);

#endif
