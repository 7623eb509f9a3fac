/* What add-arch expects to take. */
#ifndef COMMANDS_ESTIMATE_H
#define COMMANDS_ESTIMATE_H

#include "session/session.h"

/* Adds the window's jobs, once they have been looked up, and its inputs' outputs to the run's
 * `estimate`. A real run tells the user at once. */
bool estimate_window(struct session *session, struct error *error);

#endif
