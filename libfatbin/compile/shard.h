/* Divides jobs among machines that do not talk to each other. */
#ifndef COMPILE_SHARD_H
#define COMPILE_SHARD_H

#include "compile/job.h"

/* Leaves only the shard's own share of the distinct jobs, and counts them. The division depends on
 * the jobs alone, and on no cache: that changes while the shards run. */
bool shard_keep_own(struct fatbin_shard *shard, job_list *jobs, struct error *error);

#endif
