/* Reads a new file as a stranger would, and checks that its references lead to the intended
 * fatbins, and that nothing else in memory changed. */
#ifndef REWRITE_VERIFY_H
#define REWRITE_VERIFY_H

#include "rewrite/order.h"
#include "rewrite/rebuild.h"

/* It must also serve what the plan says, and restore to the base. */
bool verify_patched(const struct rebuild *rebuild, struct bytes bytes, const order_list *order,
                    struct error *error);
/* Each of the GPUs must also pick what it picked before. */
bool verify_pruned(const struct rebuild *rebuild, struct bytes bytes, const arch_list *gpus,
                   struct error *error);

#endif
