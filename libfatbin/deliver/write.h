/* Writing an input's results, from the binaries outwards. */
#ifndef DELIVER_WRITE_H
#define DELIVER_WRITE_H

#include "session/session.h"

/* Finds out, before any time is spent on them, whether the input's changes may be written. */
bool write_check(struct input *input, struct session *session, struct error *error);
/* Writes what changes, and gives the input and its nodes their actions. */
bool write_input(struct input *input, struct session *session, struct error *error);
/* Writes one file of a directory in place, while the others still wait for their jobs. */
bool write_early(struct node *file, struct session *session, struct error *error);
/* Gives the action to the input, and to the nodes that would have changed. */
void write_mark(struct input *input, enum fatbin_action action);

#endif
