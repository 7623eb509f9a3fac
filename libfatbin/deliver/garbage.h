/* Freeing what no root of a store needs. */
#ifndef DELIVER_GARBAGE_H
#define DELIVER_GARBAGE_H

#include "sidecar/sidecar.h"

struct freed {
    size_t pack_count;
    bool is_empty; /* The store has no root any more. */
};

/* It needs the store's lock. Nothing is freed while a manifest cannot be read, since what that root
 * needs is not known. */
bool garbage_collect(struct sidecar *store, struct freed *freed, struct error *error);

#endif
