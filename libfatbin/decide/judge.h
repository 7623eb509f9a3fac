/* What the driver does with one module on one GPU, and which job would cure it. */
#ifndef DECIDE_JUDGE_H
#define DECIDE_JUDGE_H

#include "decide/verdict.h"

/* Fills in a zeroed verdict. Its job and its detail lie in the pool. `all_members` starts zeroed,
 * and is kept for the file's other modules on this target. */
bool judge_module(struct pool *pool, const struct plan_request *request,
                  const struct binary *binary, const struct fatbin *fatbin, struct arch target,
                  struct verdict *all_members, struct verdict *verdict, struct error *error);

/* Leaves the module as it is. Returns true, to end a chain of checks. */
bool verdict_give_up(struct verdict *verdict, enum fatbin_reason reason, const char *detail);

#endif
