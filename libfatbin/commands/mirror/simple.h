/* The index of the wheels: the simple repository API, as HTML (PEP 503) and as JSON (PEP 691). */
#ifndef COMMANDS_MIRROR_SIMPLE_H
#define COMMANDS_MIRROR_SIMPLE_H

#include "commands/mirror/directory.h"

/* For both, the folder's packages must be sorted by project. */

/* Adds the names under the mirror's root of the files that simple_write makes. */
bool simple_list_files(struct pool *pool, const struct folder *folder, string_list *names,
                       struct error *error);
bool simple_write(struct mirror_directory *output, const struct folder *folder,
                  struct error *error);

#endif
