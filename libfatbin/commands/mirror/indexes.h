#ifndef COMMANDS_MIRROR_INDEXES_H
#define COMMANDS_MIRROR_INDEXES_H

#include "commands/mirror/directory.h"

/* Brings all indexes up to date with the state, which must have been committed. */
bool indexes_update(struct mirror_directory *output, struct error *error);
/* Not so a conda folder whose records cannot be had. */
bool indexes_can_be_made(const struct folder *folder);

#endif
