/* What is wrong with the sidecar stores of an input, or with the store that it is. */
#ifndef REPORT_STORE_FINDINGS_H
#define REPORT_STORE_FINDINGS_H

#include "session/session.h"

/* These are passes. The second also reads all of an input that is a store. */
bool store_findings_add(struct input *input, struct session *session, struct error *error);
bool store_findings_verify(struct input *input, struct session *session, struct error *error);

#endif
