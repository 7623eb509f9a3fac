/* The device linker that goes with each ptxas. */
#ifndef COMPILE_LINKERS_H
#define COMPILE_LINKERS_H

#include "compile/toolchain.h"

/* Looks only once. Finding none is no failure. */
bool linkers_find(struct toolchains *toolchains, struct error *error);

/* How to get a linker for this ptxas. */
const char *linker_advice(struct pool *pool, const struct ptxas *ptxas, struct error *error);

#endif
