/* Where there is a GPU, its driver loads the new code before that is written. */
#ifndef COMMANDS_TRIALS_H
#define COMMANDS_TRIALS_H

#include "session/session.h"

/* Tries the results that are there and have not been tried, and gives some jobs a `refusal`. Only
 * an interrupt or a lack of memory fails it. */
bool trials_run(struct session *session, struct error *error);

#endif
