#ifndef DECIDE_VARIANTS_H
#define DECIDE_VARIANTS_H

#include "decide/verdict.h"

/* Tells modules that were built for other GPUs from those that lack code, as far as the file shows
 * that it chooses its modules by GPU. */
bool variants_mark(struct plan *plan, bool nvidias, struct error *error);

#endif
