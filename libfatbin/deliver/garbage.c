#include "deliver/garbage.h"

#include "base/path.h"
#include "base/text.h"
#include "deliver/manifest.h"
#include "formats/records/provenance.h"
#include "sidecar/disk.h"

/* The drivers for which some root needs a key's packs. */
typedef VECTOR(unsigned) driver_list;

struct collection {
    struct pool pool;
    struct sidecar *store;
    struct freed *freed;
    struct error *error;
    struct table roots; /* By the digits that name their manifests. */
    struct table keys;
    struct table shapes;
    struct table hashes; /* Of the shapes and packs that stay, as their digits. */
};

static bool has_driver(const driver_list *drivers, unsigned driver) {
    FOR_EACH (each, drivers) {
        if (*each == driver)
            return true;
    }
    return false;
}

static bool mark_key(struct collection *collection, const char *key, const cubin_list *cubins) {
    struct pool *pool = &collection->pool;
    struct error *error = collection->error;
    driver_list *drivers = table_get_text(&collection->keys, key);
    if (!drivers) {
        drivers = POOL_NEW(pool, driver_list, 1, error);
        if (!drivers || !table_put_text(pool, &collection->keys, key, drivers, error))
            return false;
    }
    FOR_EACH (cubin, cubins) {
        unsigned driver = driver_for_cuda(cubin->ptxas_major);
        if (!has_driver(drivers, driver) && !VECTOR_PUSH(pool, error, drivers, driver))
            return false;
    }
    return true;
}

static bool mark_hash(struct collection *collection, const char *digits) {
    return table_put(&collection->pool, &collection->hashes,
                     bytes_of(digits, SIDECAR_NUMBER_DIGITS), collection, collection->error);
}

static bool mark(struct collection *collection, const struct stored_file *file) {
    FOR_EACH (key, &file->keys) {
        if (!mark_key(collection, *key, &file->cubins))
            return false;
    }
    FOR_EACH (shape, &file->shapes) {
        if (!table_put_text(&collection->pool, &collection->shapes, *shape, collection,
                            collection->error) ||
            !mark_hash(collection, path_name(*shape)))
            return false;
    }
    return true;
}

static struct bytes root_digits(const char *path) {
    return bytes_of(path_name(path), SIDECAR_KEY_DIGITS);
}

static bool list(struct collection *collection, const char *directory, string_list *paths) {
    return collection->store->files->list(collection->store, &collection->pool, directory, paths,
                                          collection->error);
}

static bool drop(struct collection *collection, const char *path) {
    return collection->store->files->remove(collection->store, path, collection->error);
}

/* The pack for the latest driver has all the cubins, so it stays as long as its key. */
static bool sweep_key(struct collection *collection, const char *directory) {
    const driver_list *drivers = table_get_text(&collection->keys, path_name(directory));
    string_list paths = {0};
    unsigned latest = 0;
    unsigned driver;
    uint64_t hash;
    if (!list(collection, directory, &paths))
        return false;
    FOR_EACH (path, &paths) {
        if (sidecar_read_pack_name(path_name(*path), &driver, &hash))
            latest = MAX(latest, driver);
    }
    FOR_EACH (path, &paths) {
        if (!sidecar_read_pack_name(path_name(*path), &driver, &hash))
            continue;
        bool stays = drivers && (driver == latest || has_driver(drivers, driver));
        collection->freed->pack_count += !stays;
        if (!(stays ? mark_hash(collection, strchr(path_name(*path), '-') + 1)
                    : drop(collection, *path)))
            return false;
    }
    return true;
}

static bool sweep_layout(struct collection *collection, const char *directory) {
    string_list paths = {0};
    uint64_t number;
    if (!list(collection, directory, &paths))
        return false;
    FOR_EACH (path, &paths) {
        const char *name = path_name(*path);
        const char *shape = *path + (path_name(directory) - directory);
        bool is_shape = sidecar_read_number(name, &number) && !name[SIDECAR_NUMBER_DIGITS];
        if (is_shape && !table_get_text(&collection->shapes, shape) && !drop(collection, *path))
            return false;
    }
    return true;
}

static bool sweep_stamp(struct collection *collection, const char *path) {
    const struct sidecar *store = collection->store;
    const char *name = path_name(path);
    struct blob *content;
    uint64_t hash;
    if (!sidecar_read_number(name, &hash))
        return true;
    const char *numbers = name + SIDECAR_NUMBER_DIGITS;
    if (!*numbers || numbers[strspn(numbers, "0123456789-")])
        return true;
    if (!store->files->read(store, path, &content, collection->error))
        return false;
    bool stays = content && table_get(&collection->keys, content->bytes) &&
                 table_get(&collection->hashes, bytes_of(name, SIDECAR_NUMBER_DIGITS));
    blob_release(&content);
    return stays || drop(collection, path);
}

static bool sweep_by_root(struct collection *collection, const char *directory,
                          const char *ending) {
    string_list paths = {0};
    if (!sidecar_list_by_root(collection->store, &collection->pool, directory, ending, &paths,
                              collection->error))
        return false;
    FOR_EACH (path, &paths) {
        if (!table_get(&collection->roots, root_digits(*path)) && !drop(collection, *path))
            return false;
    }
    return true;
}

/* Shapes go first, since they lead a process to packs. */
static bool sweep(struct collection *collection) {
    struct pool *pool = &collection->pool;
    struct sidecar *store = collection->store;
    string_list layouts = {0};
    string_list keys = {0};
    string_list stamps = {0};
    bool swept = sidecar_list(store, pool, SIDECAR_LAYOUTS, &layouts, collection->error) &&
                 packs_list_directories(store, pool, &keys, collection->error) &&
                 sidecar_list(store, pool, SIDECAR_STAMPS, &stamps, collection->error);
    FOR_EACH (layout, &layouts)
        swept = swept && sweep_layout(collection, *layout);
    FOR_EACH (key, &keys)
        swept = swept && sweep_key(collection, *key);
    FOR_EACH (stamp, &stamps)
        swept = swept && sweep_stamp(collection, *stamp);
    return swept && disk_tidy(store, collection->error);
}

static bool collect(struct collection *collection) {
    struct pool *pool = &collection->pool;
    struct error *error = collection->error;
    manifest_list manifests = {0};
    if (!manifest_read_all(pool, collection->store, &manifests, error))
        return false;
    FOR_EACH (manifest, &manifests) {
        if (manifest->is_private && !manifest_read_needs(pool, collection->store, manifest, error))
            return false;
        if (manifest->is_damaged)
            return true;
        if (!table_put(pool, &collection->roots, root_digits(manifest->name), manifest, error))
            return false;
        FOR_EACH (file, &manifest->files) {
            if (!mark(collection, file))
                return false;
        }
    }
    collection->freed->is_empty = !manifests.count;
    return sweep_by_root(collection, SIDECAR_SBOMS, PROVENANCE_ENDING) &&
           sweep_by_root(collection, SIDECAR_NEEDS, SIDECAR_MANIFEST_ENDING) && sweep(collection);
}

bool garbage_collect(struct sidecar *store, struct freed *freed, struct error *error) {
    struct collection collection = {.store = store, .freed = freed, .error = error};
    *freed = (struct freed){0};
    bool collected = collect(&collection);
    pool_free(&collection.pool);
    store->has_garbage = false;
    return collected;
}
