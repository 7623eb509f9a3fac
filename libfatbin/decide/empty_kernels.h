/* Kernels that compile, and then do nothing, because their PTX was built for another GPU's source.
 */
#ifndef DECIDE_EMPTY_KERNELS_H
#define DECIDE_EMPTY_KERNELS_H

#include "decide/verdict.h"

/* Names them in each verdict that rests on PTX, whether the driver compiles that or we do or did.
 */
bool empty_kernels_find(struct plan *plan, unsigned threads, struct error *error);

#endif
