/* The order in which an installed tree's libraries are compiled: that in which a program is likely
 * to need them. */
#ifndef DELIVER_RANKS_H
#define DELIVER_RANKS_H

#include "session/session.h"

/* Gives the window's jobs their ranks, once they have been looked up, and sets `is_awaited`. */
bool ranks_assign(struct session *session, struct error *error);

#endif
