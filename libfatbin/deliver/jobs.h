/* From decisions to the jobs that make their cubins, whatever route those take. */
#ifndef DELIVER_JOBS_H
#define DELIVER_JOBS_H

#include "session/session.h"

/* Looks for ptxas if the window has anything to compile. */
bool jobs_find_toolchains(struct session *session, struct error *error);

/* Passes for an input. The first fails where no ptxas knows a GPU that is needed, and the last
 * where a job has failed. */
bool jobs_choose_ptxas(struct input *input, struct session *session, struct error *error);
bool jobs_submit(struct input *input, struct session *session, struct error *error);
bool jobs_check_results(struct input *input, struct session *session, struct error *error);

/* A binary handler's `list_gains`. */
bool jobs_list_gains(const struct node *node, struct gains *gains, struct error *error);

#endif
