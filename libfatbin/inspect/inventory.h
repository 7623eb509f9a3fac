/* What a binary's modules hold, entry by entry. */
#ifndef INSPECT_INVENTORY_H
#define INSPECT_INVENTORY_H

#include "package/input.h"

/* An operation's `examine`: sets the unit's `listed`. */
bool inventory_take(struct unit *unit, struct input *input, struct run *run, struct error *error);

#endif
