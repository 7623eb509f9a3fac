/* What is the matter with an input's sidecar stores. */
#ifndef REPORT_STORE_FINDINGS_H
#define REPORT_STORE_FINDINGS_H

#include "session/session.h"

/* A pass that adds findings for entries that are stale or damaged, and for a store that is outdated
 * or that nothing loads. */
bool store_findings_add(struct input *input, struct session *session, struct error *error);

#endif
