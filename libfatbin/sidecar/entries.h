/* A store of version 1, read as if it were of version 2. It has one entry for each file. */
#ifndef SIDECAR_ENTRIES_H
#define SIDECAR_ENTRIES_H

#include "sidecar/sidecar.h"

struct old_shape {
    const struct old_shape *next; /* Of the same layout. */
    uint64_t layout;
    struct bytes wrappers;
};

/* Those of an entry's modules that have one key. */
struct old_pack {
    const struct old_pack *next; /* Of the same key. */
    const struct old_entry *entry;
    struct sidecar_hash key;
    size_t module_count;
    struct sidecar_module *modules;
    uint64_t *checksums;
};

struct old_entry {
    const char *path;
    const char *source; /* Its file, which may be from the store's parent; NULL if it is damaged. */
    bool is_damaged;
    const struct old_shape *shape; /* NULL if the file has no wrapper. */
    VECTOR(const struct old_pack *) packs;
    VECTOR(struct sidecar_cubin) cubins;
    const char *root; /* The caller's. */
};

/* Fills in the store's `entries` and its two tables. */
bool entries_read(struct sidecar *sidecar, struct error *error);
/* Removes all that this user may read, with their stamps, and forgets them. */
bool entries_remove(struct sidecar *sidecar, struct error *error);
/* False unless it is an entry. */
bool entry_list_cubins(struct bytes content, const struct sidecar_cubin **cubins, size_t *count);

#endif
