/* The modules that a file registers with the CUDA runtime. */
#ifndef SIDECAR_WRAPPERS_H
#define SIDECAR_WRAPPERS_H

#include "platform.h"

/* Points its wrappers at what the stores have for its content. The caller holds the loader's lock.
 * It may look at a file again. */
void wrappers_serve(const struct loaded *loaded);

#endif
