#include "base/background_hash.h"

#include "base/thread.h"

struct part {
    struct hasher *hasher;
    struct bytes bytes;
    struct thread *previous;
};

static void hash_part(void *context) {
    const struct part *part = context;
    thread_join(part->previous);
    hasher_add(part->hasher, part->bytes);
}

bool background_hash_add(struct background_hash *hash, struct bytes bytes, struct error *error) {
    struct part *part = POOL_NEW(&hash->pool, struct part, 1, error);
    if (!part)
        return false;
    if (!hash->newest)
        hash->hasher = hasher_start();
    *part = (struct part){&hash->hasher, bytes, hash->newest};
    struct thread *thread = thread_start(hash_part, part, error);
    if (thread)
        hash->newest = thread;
    return thread != NULL;
}

struct digest background_hash_finish(struct background_hash *hash) {
    if (!hash->newest)
        hash->hasher = hasher_start();
    thread_join(hash->newest);
    hash->newest = NULL;
    pool_free(&hash->pool);
    return hasher_finish(&hash->hasher);
}
