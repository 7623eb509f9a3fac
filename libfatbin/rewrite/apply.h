#ifndef REWRITE_APPLY_H
#define REWRITE_APPLY_H

#include "compile/spool.h"
#include "rewrite/binary.h"
#include "rewrite/order.h"

struct apply_request {
    struct binary *binary;
    const order_list *order; /* With the results of its jobs. */
    const struct spool *spool;
    const char
        *scratch_directory; /* Takes a copy of the original, if the file was patched before. */
    const struct fatbin_callbacks *monitor;
};

/* An entry for a fatbin to gain, in parts that may be empty. */
struct added_entry {
    struct arch arch;
    struct bytes parts[3];
};

/* Of the job's cubin. */
bool patch_make_entry(struct pool *pool, const struct spool *spool, const struct job *job,
                      struct added_entry *added, struct error *error);

/* Writes the patched file into the empty draft, and verifies it by reading it back. Gives its hash.
 */
bool patch_apply(const struct apply_request *request, struct draft *draft, struct digest *digest,
                 struct error *error);

/* Sets *excess to the size that the result would take in memory if its system cannot load that
 * much, and otherwise to 0. */
bool patch_find_excess(const struct apply_request *request, uint64_t *excess, struct error *error);

#endif
