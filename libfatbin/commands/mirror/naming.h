/* The names of patched files. Each revision comes just after the one before it in a client's order,
 * and so before any later build from upstream. */
#ifndef COMMANDS_MIRROR_NAMING_H
#define COMMANDS_MIRROR_NAMING_H

#include "commands/mirror/directory.h"

/* Sets its `project` and its `variant_of`. */
bool naming_describe(struct pool *pool, struct mirrored *package, struct error *error);
/* The revision after its last, by a name that neither the source nor the mirror has. `label` is a
 * variant wheel's, and otherwise empty. */
bool naming_next_revision(struct mirror_directory *output, const struct mirrored *package,
                          const char *label, struct revision *next, struct error *error);

/* Where in a conda build string the revision's mark goes. Both ends stay, for pins such as cuda*
 * and *_openblas. */
size_t naming_place_of_mark(const char *build);
/* A regular expression for a conda build string and those of its revisions, and no other. */
const char *naming_pattern(struct pool *pool, const char *build, struct error *error);

#endif
