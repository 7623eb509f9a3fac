/* What a dry run of add-arch expects the real one to take. */
#ifndef COMMANDS_ESTIMATE_H
#define COMMANDS_ESTIMATE_H

#include "session/session.h"

/* Adds the window's submitted jobs, and its inputs' outputs, to the run's `estimate`. */
bool estimate_window(struct session *session, struct error *error);

#endif
