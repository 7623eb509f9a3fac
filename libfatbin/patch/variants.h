#ifndef PATCH_VARIANTS_H
#define PATCH_VARIANTS_H

#include "patch/plan.h"

/* Tells modules that were built for one other GPU from real holes, where the file shows that it
 * chooses its modules by GPU. */
void variants_mark(struct plan *plan);

#endif
