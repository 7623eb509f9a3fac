/* Installing a release of ptxas from NVIDIA's wheel. Nothing else in fatpatch uses the network. */
#ifndef COMPILE_FETCH_H
#define COMPILE_FETCH_H

#include "compile/demand.h"

/* Has the user's pip or uv put it among the user's releases, where the search for ptxas finds it.
 */
bool fetch_ptxas(const struct ptxas_wheel *wheel, const struct fatbin_callbacks *monitor,
                 struct error *error);

#endif
