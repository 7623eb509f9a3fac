#include "report/store_contents.h"

#include "base/path.h"
#include "deliver/manifest.h"
#include "deliver/store.h"
#include "sidecar/entries.h"

struct listing {
    struct pool pool;
    struct pool *kept; /* The report's. */
    struct sidecar *store;
    struct error *error;
    struct table sizes; /* From a key's text to the size of its packs. */
};

static bool add_size(struct listing *listing, const char *key, uint64_t more) {
    uint64_t *size = table_get_text(&listing->sizes, key);
    if (!size) {
        size = POOL_NEW(&listing->pool, uint64_t, 1, listing->error);
        if (!size || !table_put_text(&listing->pool, &listing->sizes, key, size, listing->error))
            return false;
    }
    *size += more;
    return true;
}

static bool measure_entry(struct listing *listing, const struct old_entry *entry) {
    FOR_EACH (pack, &entry->packs) {
        uint64_t size = 0;
        for (size_t i = 0; i < (*pack)->module_count; i++)
            size += (*pack)->modules[i].size;
        if (!add_size(listing, stored_key(&listing->pool, (*pack)->key, listing->error), size))
            return false;
    }
    return true;
}

static bool measure(struct listing *listing, uint64_t *total) {
    const struct sidecar *store = listing->store;
    string_list keys = {0};
    FOR_EACH (entry, &store->entries) {
        *total += file_info((*entry)->path).size;
        if (!measure_entry(listing, *entry))
            return false;
    }
    if (!packs_list_directories(store, &listing->pool, &keys, listing->error))
        return false;
    FOR_EACH (key, &keys) {
        string_list packs = {0};
        uint64_t size = 0;
        if (!store->files->list(store, &listing->pool, *key, &packs, listing->error))
            return false;
        FOR_EACH (pack, &packs)
            size += file_info(*pack).size;
        *total += size;
        if (!add_size(listing, path_name(*key), size))
            return false;
    }
    return true;
}

static bool keep(struct listing *listing, const char **text) {
    return !*text || (*text = pool_copy(listing->kept, bytes_of_text(*text), listing->error));
}

static bool add_once(struct listing *listing, string_list *texts, const char *text) {
    FOR_EACH (known, texts) {
        if (text && strcmp(*known, text) == 0)
            return true;
    }
    return text && keep(listing, &text) && VECTOR_PUSH(listing->kept, listing->error, texts, text);
}

/* The GPUs are those that were asked for, where the manifest says that. */
static bool list_code(struct listing *listing, const struct manifest *manifest,
                      struct fatbin_root *root) {
    string_list targets = {0};
    string_list versions = {0};
    bool listed = true;
    FOR_EACH (request, &manifest->requests.list) {
        FOR_EACH (gpu, &request->gpus)
            listed = listed && add_once(listing, &targets, arch_name(*gpu).text);
    }
    bool has_requests = targets.count > 0;
    FOR_EACH (file, &manifest->files) {
        root->oldest_driver = MAX(root->oldest_driver, stored_file_driver(file));
        FOR_EACH (cubin, &file->cubins) {
            const char *version =
                pool_format(&listing->pool, listing->error, "%u.%u.%u", cubin->ptxas_major,
                            cubin->ptxas_minor, cubin->ptxas_patch);
            listed =
                listed && add_once(listing, &versions, version) &&
                (has_requests || add_once(listing, &targets, arch_name(cubin_arch(*cubin)).text));
        }
    }
    root->target_count = targets.count;
    root->targets = targets.items;
    root->ptxas_count = versions.count;
    root->ptxas_versions = versions.items;
    return listed;
}

static bool measure_root(struct listing *listing, const struct manifest *manifest,
                         uint64_t *total) {
    struct pool pool = {0};
    struct table counted = {0};
    bool measured = true;
    FOR_EACH (file, &manifest->files) {
        FOR_EACH (key, &file->keys) {
            const uint64_t *size = table_get_text(&listing->sizes, *key);
            if (!size || table_get_text(&counted, *key))
                continue;
            *total += *size;
            measured = measured && table_put_text(&pool, &counted, *key, size, listing->error);
        }
    }
    pool_free(&pool);
    return measured;
}

static bool describe(struct listing *listing, const struct manifest *manifest,
                     struct fatbin_root *root) {
    static const char *const states[] = {
        [ROOT_PRESENT] = "present", [ROOT_GONE] = "gone", [ROOT_OUT_OF_REACH] = "out-of-reach"};
    enum root_state state;
    *root =
        (struct fatbin_root){.state = manifest->is_private ? states[ROOT_OUT_OF_REACH] : "damaged",
                             .manifest = manifest->name};
    if (manifest->is_damaged)
        return keep(listing, &root->manifest);
    if (!manifest_find_state(&listing->pool, listing->store, manifest, &state, listing->error))
        return false;
    root->path = manifest_root_path(listing->store, manifest);
    root->state = states[state];
    root->written = manifest->written;
    root->file_count = manifest->files.count;
    return keep(listing, &root->path) && keep(listing, &root->manifest) &&
           keep(listing, &root->written) && list_code(listing, manifest, root) &&
           measure_root(listing, manifest, &root->size);
}

static bool list_roots(struct listing *listing, struct input *input) {
    manifest_list manifests = {0};
    if (!measure(listing, &input->store_size) ||
        !manifest_read_all(&listing->pool, listing->store, &manifests, listing->error))
        return false;
    FOR_EACH (manifest, &manifests) {
        struct fatbin_root *root = POOL_NEW(listing->kept, struct fatbin_root, 1, listing->error);
        if (!root || !describe(listing, manifest, root) ||
            !VECTOR_PUSH(listing->kept, listing->error, &input->roots, root))
            return false;
    }
    return true;
}

bool store_contents_list(struct input *input, struct session *session, struct error *error) {
    struct listing listing = {.kept = session->report_pool, .error = error};
    if (!store_open_input(input, session, &listing.store, error))
        return false;
    input->is_store = listing.store != NULL;
    bool listed = !listing.store || list_roots(&listing, input);
    pool_free(&listing.pool);
    return listed;
}
