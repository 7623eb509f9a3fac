/* Turning a store of version 1 into one of version 2, with nothing compiled again. */
#ifndef DELIVER_MIGRATION_H
#define DELIVER_MIGRATION_H

#include "sidecar/sidecar.h"
#include "tree/node.h"

/* Writes packs, shapes and manifests for all its entries. It needs the store's lock. The entries
 * stay, for the old library, until that has been replaced. */
bool migration_copy(struct sidecar *store, const struct tree *tree, struct error *error);

#endif
