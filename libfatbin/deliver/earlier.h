/* A file that lies where an output is to go. */
#ifndef DELIVER_EARLIER_H
#define DELIVER_EARLIER_H

#include "session/session.h"

/* Fails unless the path is free, or holds what a run made from this node and nothing that replacing
 * it would lose. Its binaries hand the node their tasks where they have more. */
bool earlier_take_over(struct node *node, const char *path, struct error *error);

#endif
