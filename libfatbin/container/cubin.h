/* What an entry's header must say about a cubin. */
#ifndef CONTAINER_CUBIN_H
#define CONTAINER_CUBIN_H

#include "container/container.h"

struct cubin {
    unsigned gpu;
    unsigned abi;
    bool mercury;
    bool relocatable;
    struct bytes compat; /* Empty unless the header must repeat it. */
    uint64_t size;
};

/* Checks that the cubin is whole. `compat` points into `bytes`. */
bool cubin_parse(struct bytes bytes, struct cubin *cubin, struct error *error);

/* The entry for a cubin with an LZ4 payload. Its identifier and its host and debug flags are
 * those of the entry it was compiled from. */
struct entry cubin_entry(const struct cubin *cubin, struct arch target, struct bytes compressed,
                         const struct entry *source);

#endif
