/* Which nodes of an input a command has to write. */
#ifndef DELIVER_CHANGES_H
#define DELIVER_CHANGES_H

#include "session/session.h"

/* Whether the command has something to do to the binary itself, and may do it. */
bool changes_are_due(const struct node *binary);
/* Brings `changes` up to date at any depth, and returns the node's. */
bool changes_mark(struct node *node);

/* For a fault in a member of an archive. Where that is one of a directory's files, it is left and
 * reported as not examined, so that the others go on. Otherwise this fails. */
bool changes_leave_file(struct node *member, struct error *error);

#endif
