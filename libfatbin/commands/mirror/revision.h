/* What a revision's code changes for clients: the driver that it needs, and the GPUs that it suits.
 */
#ifndef COMMANDS_MIRROR_REVISION_H
#define COMMANDS_MIRROR_REVISION_H

#include "commands/mirror/directory.h"

/* For an input that will change, once its ptxas are chosen: names the package's next revision, and
 * has the rebuilt package say what it needs. */
bool revision_plan(struct mirror_directory *output, const struct mirrored *package,
                   struct input *input, struct revision *next, struct error *error);
/* Once it is compiled: fails if a variant wheel would claim a GPU on which it cannot run. */
bool revision_settle(struct mirror_directory *output, const struct mirrored *package,
                     struct input *input, struct revision *next, struct error *error);
/* Reads the package's conda revisions of which the state does not know what they need. */
bool revision_learn_needs(struct mirror_directory *output, struct mirrored *package,
                          struct error *error);

#endif
