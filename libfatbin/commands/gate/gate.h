/* What check does for a release: --exactly, the baseline and the page. Without those options, these
 * passes only choose among the files of a mirror. */
#ifndef COMMANDS_GATE_GATE_H
#define COMMANDS_GATE_GATE_H

#include "session/session.h"

bool gate_start(struct session *session, struct error *error);
bool gate_examine(struct node *binary, struct session *session, struct error *error);
bool gate_judge(struct input *input, struct session *session, struct error *error);
bool gate_finish(struct session *session, struct error *error);

#endif
