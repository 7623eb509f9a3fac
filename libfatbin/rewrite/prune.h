/* Drops the entries that the kept GPUs do not need. */
#ifndef REWRITE_PRUNE_H
#define REWRITE_PRUNE_H

#include "rewrite/binary.h"
#include "rewrite/prune_choice.h"

struct prune_plan {
    struct prune_choice choice;
    struct binary *binary;
    bytes_list *kept;      /* For each fatbin: the entries that stay. */
    uint64_t dropped_size; /* 0 if the file stays as it is. */
    bool is_too_little;    /* To make the file smaller, so nothing is dropped. */
    uint64_t left_size;    /* Not needed, but it cannot be dropped. */
    uint32_t lost_gpus;
};

/* The caller sets the plan's first two fields, and zeroes the rest. */
bool prune_make_plan(struct pool *pool, struct prune_plan *plan, struct error *error);

/* Those that lose code which they ran: "sm_60, sm_70". Sets NULL for none. */
bool prune_name_lost_gpus(struct pool *pool, const struct prune_plan *plan, const char **names,
                          struct error *error);

/* Writes the pruned file into the empty draft, and verifies it by reading it back. Gives its hash.
 * The scratch directory takes a copy of the original, if the file was patched before. */
bool prune_apply(const struct prune_plan *plan, const char *scratch_directory,
                 const struct fatbin_callbacks *monitor, struct draft *draft, struct digest *digest,
                 struct error *error);

#endif
