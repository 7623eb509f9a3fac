/* Builds the public report, which outlives the session. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "session/session.h"

/* NULL if there is no memory. */
struct report *report_create(void);
struct pool *report_pool(struct report *report);

/* Copies all that is to be said of the input. A failure gives NULL, and shows in report_finish. */
const struct fatbin_input *report_add_input(struct session *session, const struct input *input);
struct fatbin_report *report_finish(struct session *session);

#endif
