#include "deliver/migration.h"

#include "base/monitor.h"
#include "deliver/root_provenance.h"
#include "sidecar/entries.h"
#include "sidecar/packing.h"

static bool copy_entry(struct sidecar *store, const struct old_entry *entry,
                       const struct tree *tree, struct error *error) {
    struct barrier barrier =
        store->is_in_image ? (struct barrier){0} : file_barrier(entry->path, SECRET_CONTENT);
    FOR_EACH (each, &entry->packs) {
        const struct old_pack *old = *each;
        /* The first of a key takes in the others. */
        if (table_get(&store->old_packs, bytes_of(&old->key, sizeof old->key)) != old)
            continue;
        struct packing packing = {store,   old->key,      old->module_count,
                                  barrier, tree->monitor, .modules = NULL};
        bool copied = monitor_continue(tree->monitor, error) && packing_open(&packing, error) &&
                      packing_write(&packing, error);
        packing_close(&packing);
        if (!copied)
            return false;
    }
    return !entry->shape ||
           packing_put_shape(store, entry->shape->layout, entry->shape->wrappers, error);
}

bool migration_copy(struct sidecar *store, const struct tree *tree, struct error *error) {
    FOR_EACH (entry, &store->entries) {
        if (!copy_entry(store, *entry, tree, error))
            return false;
    }
    struct pool pool = {0};
    manifest_list manifests = {0};
    bool copied = manifest_read_all(&pool, store, &manifests, error);
    FOR_EACH (manifest, &manifests) {
        if (copied && manifest->root && !manifest->is_private)
            copied = root_provenance_publish(&pool, store, manifest, tree->source_date, error);
    }
    pool_free(&pool);
    return copied;
}
