/* A hash that other threads make, of parts that become ready one after another. */
#ifndef BASE_BACKGROUND_HASH_H
#define BASE_BACKGROUND_HASH_H

#include "base/digest.h"
#include "base/pool.h"

/* A zeroed one has no parts. It must not move once it has. */
struct background_hash {
    struct pool pool;
    struct hasher hasher;
    struct thread *newest;
};

/* Does not wait. The bytes must stay as they are until background_hash_finish. */
bool background_hash_add(struct background_hash *hash, struct bytes bytes, struct error *error);
/* Waits for the parts. Call it even after a failure. */
struct digest background_hash_finish(struct background_hash *hash);

#endif
