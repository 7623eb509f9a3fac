/* --exactly: SASS for each target, PTX for those that were given +PTX, and nothing else. */
#ifndef COMMANDS_GATE_EXACTLY_H
#define COMMANDS_GATE_EXACTLY_H

#include "commands/gate/profile.h"

/* `profiles` has one for each of the input's binaries, and `sum` is of those that set the status.
 */
bool exactly_judge(struct input *input, const struct profile *profiles, const struct profile *sum,
                   const struct session *session, struct error *error);

#endif
