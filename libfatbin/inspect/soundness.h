/* Checks that a binary's entries are what their headers say, and that a patch in it is whole. */
#ifndef INSPECT_SOUNDNESS_H
#define INSPECT_SOUNDNESS_H

#include "package/input.h"

/* An operation's `examine`: adds findings to the input. */
bool soundness_check(struct unit *unit, struct input *input, struct run *run, struct error *error);

#endif
