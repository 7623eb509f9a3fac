/* A program that keeps cubins outside fatbins picks one for the GPU itself. */
#ifndef DECIDE_CUBIN_SETS_H
#define DECIDE_CUBIN_SETS_H

#include "tree/node.h"

/* Marks such a cubin for another GPU as a variant, where other code beside it serves the target:
 * in the same file or, if the cubin is a file of its own, in loose code of the same directory. */
bool cubin_sets_mark(struct input *input, struct error *error);

#endif
