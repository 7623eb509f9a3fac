/* Keeps fatpatch.toml true as an environment, or a layer of one, is patched and restored. These are
 * passes for an input, and do nothing for any other kind. */
#ifndef COMMANDS_SYNC_REMEMBER_H
#define COMMANDS_SYNC_REMEMBER_H

#include "session/session.h"

/* Before the walk. Sets the input's `layer_files`. */
bool remember_begin(struct input *input, struct session *session, struct error *error);
/* Adds the files of the layer whose originals have changed or gone. */
bool remember_list_stale(struct input *input, string_list *paths, struct error *error);
/* Before writing. */
bool remember_drop_stale(struct input *input, struct session *session, struct error *error);
/* After writing. */
bool remember_request(struct input *input, struct session *session, struct error *error);
bool remember_nothing(struct input *input, struct session *session, struct error *error);

#endif
