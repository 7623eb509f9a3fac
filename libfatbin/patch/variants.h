#ifndef PATCH_VARIANTS_H
#define PATCH_VARIANTS_H

#include "patch/plan.h"

/* Tells modules that were built for other GPUs from real holes, as far as the file shows that it
 * chooses its modules by GPU. */
void variants_mark(struct plan *plan, bool nvidias);

#endif
