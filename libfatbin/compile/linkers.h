/* The device linker that goes with each ptxas. */
#ifndef COMPILE_LINKERS_H
#define COMPILE_LINKERS_H

#include "compile/toolchain.h"

/* Looks only once. Finding none is no failure. */
bool linkers_find(struct toolchains *toolchains, struct error *error);

#endif
