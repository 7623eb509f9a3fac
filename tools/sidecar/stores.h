/* The stores of this process, and their packs. Stores are only added, and a pack that was read
 * stays in memory for good. Any thread may call these. */
#ifndef SIDECAR_STORES_H
#define SIDECAR_STORES_H

#include "log.h"
#include "sidecar/format.h"

struct store {
    const struct store *earlier;
    char path[];
};

void stores_add(const char *directory);
const struct store *stores_newest(void);

/* Where a stamp for the file that is mapped at this address would lie. False if none can speak for
 * that file. */
bool store_name_stamp(const struct store *store, uint64_t hash, const void *address,
                      char stamp[PATH_SIZE]);
bool store_read_stamp(const char *stamp, struct sidecar_hash *key);

struct pack {
    const struct pack *next;
    const struct sidecar_pack *content;
};

/* Those for the key that the driver can load. Raises *fate where it meets one that is of no use. */
const struct pack *store_packs(const struct store *store, struct sidecar_hash key,
                               uint64_t module_count, enum fate *fate);

#endif
