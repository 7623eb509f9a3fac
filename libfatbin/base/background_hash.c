#include "base/background_hash.h"

#include "base/thread.h"

static void hash_pieces(void *context) {
    static const uint8_t zeros[4 * KIB];
    struct background_hash *hash = context;
    const struct bytes *piece = hash->pieces;
    for (uint64_t left = hash->size; left; piece++) {
        uint64_t size = MIN(piece->size, left);
        left -= size;
        for (uint64_t part; size; size -= part) {
            part = piece->data ? size : MIN(size, sizeof zeros);
            hasher_add(&hash->hasher, bytes_of(piece->data ? piece->data : zeros, part));
        }
    }
}

bool background_hash_start(struct background_hash *hash, const struct bytes *pieces, uint64_t size,
                           struct error *error) {
    hash->pieces = pieces;
    hash->size = size;
    hash->thread = thread_start(hash_pieces, hash, error);
    return hash->thread != NULL;
}

struct hasher *background_hash_wait(struct background_hash *hash) {
    thread_join(hash->thread);
    hash->thread = NULL;
    return &hash->hasher;
}
