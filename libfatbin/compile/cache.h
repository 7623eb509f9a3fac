/* Compressed cubins on disk, named by the hash of all that went into them. Entries appear by
 * rename and are checked when read, so runs share a cache with no lock. */
#ifndef COMPILE_CACHE_H
#define COMPILE_CACHE_H

#include "base/digest.h"
#include "base/pool.h"

struct cache_value {
    struct bytes compressed;
    uint64_t plain_size;
};

/* `chosen`, else FATPATCH_CACHE_DIR, else the user's cache. Sets NULL if there is no place. */
bool cache_locate(struct pool *pool, const char *chosen, const char **directory,
                  struct error *error);

/* An entry that is missing, unreadable or damaged is a miss. */
bool cache_load(struct pool *pool, const char *directory, const struct digest *key,
                struct cache_value *value);
bool cache_store(const char *directory, const struct digest *key, struct cache_value value,
                 struct error *error);

#endif
