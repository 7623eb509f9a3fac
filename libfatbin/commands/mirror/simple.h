/* The index of the wheels: the simple repository API, as HTML (PEP 503) and as JSON (PEP 691). */
#ifndef COMMANDS_MIRROR_SIMPLE_H
#define COMMANDS_MIRROR_SIMPLE_H

#include "commands/mirror/seal.h"

/* Writes the pages that are not current. The folder's packages must be sorted by project. */
bool simple_update(struct seal *seal, const struct folder *folder, struct error *error);

#endif
