/* What the driver does with each module of one content on each GPU, and which job would cure it. It
 * needs no toolchain, and knows nothing of where the file lies. */
#ifndef DECIDE_PLAN_H
#define DECIDE_PLAN_H

#include "decide/verdict.h"

/* A binary that was only read is proved if the plan depends on that. */
bool plan_make(struct plan *plan, struct binary *binary, const struct plan_request *request,
               struct error *error);

bool plan_has_job(const struct plan *plan);

#endif
