/* A hash that another thread makes. */
#ifndef BASE_BACKGROUND_HASH_H
#define BASE_BACKGROUND_HASH_H

#include "base/digest.h"

/* Start its hasher and zero the rest. It must not move while it is at work. */
struct background_hash {
    struct hasher hasher;
    const struct bytes *pieces;
    uint64_t size;
    struct thread *thread;
};

/* Goes on with the first `size` bytes of the pieces, of which those whose data is NULL are zeros.
 * They must stay as they are until background_hash_wait. */
bool background_hash_start(struct background_hash *hash, const struct bytes *pieces, uint64_t size,
                           struct error *error);
/* Call it before the next start, and even after a failure. */
struct hasher *background_hash_wait(struct background_hash *hash);

#endif
