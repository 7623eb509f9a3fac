/* The route into the file itself. */
#ifndef DELIVER_PATCH_H
#define DELIVER_PATCH_H

#include "session/session.h"

extern const struct change patch_change;

/* A pass for an input, once its jobs are done. A file that would grow past what its system loads
 * gets that as an obstacle. */
bool patch_check_sizes(struct input *input, struct session *session, struct error *error);

/* Sets a binary's `added_code`: from its result if it has just been rebuilt, else as it came. */
bool patch_find_added_code(struct node *node, struct error *error);

#endif
