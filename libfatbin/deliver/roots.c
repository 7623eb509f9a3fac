#include "deliver/roots.h"

#include "base/path.h"
#include "deliver/root_provenance.h"
#include "formats/formats.h"
#include "usage/generated.h"

static const char *root_of(const struct input *input, const struct sidecar *store) {
    return store->is_of_root ? OWN_ROOT : input->root.location;
}

/* Files go by their real paths, and one may have been moved since, with a link left in its place.
 */
static bool read_manifest(struct pool *pool, const struct input *input, struct sidecar *store,
                          struct manifest *manifest, struct error *error) {
    if (!manifest_read(pool, store, root_of(input, store), manifest, error))
        return false;
    if (store->is_in_image)
        return true;
    FOR_EACH (file, &manifest->files) {
        const char *path = manifest_file_path(pool, store, manifest, file, error);
        const char *real;
        if (!path || !path_resolve_if_there(pool, path, &real, error))
            return false;
        if (real && !path_equal(real, path))
            file->path = manifest_name_file(manifest_root_path(store, manifest), real);
    }
    return manifest_tidy(pool, manifest, error);
}

bool root_read_own(struct pool *pool, const struct input *input, struct sidecar *store,
                   struct manifest *manifest, struct error *error) {
    if (!manifest_read(pool, store, root_of(input, store), manifest, error))
        return false;
    return !manifest->is_private ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM,
                     "ask its owner to run this, or choose another store with --sidecar-dir",
                     "its manifest %s is private to another user", manifest->name);
}

/* A file of an image that is served from outside goes by the image's path and then its own. */
static const char *name_file(struct pool *pool, const struct sidecar *store,
                             const struct manifest *manifest, const struct node *node,
                             struct error *error) {
    const char *path = node->is_on_disk || store->is_in_image
                           ? node->location
                           : path_join(pool, node_on_disk(node)->location, node->location, error);
    return path ? manifest_name_file(manifest_root_path(store, manifest), path) : NULL;
}

/* Whether the walk of the input would have come to that path. */
static bool is_of_input(const struct input *input, const struct sidecar *store,
                        const struct manifest *manifest, const char *path) {
    const char *own = input->root.location;
    if (store->is_in_image)
        return true;
    FOR_EACH (environment, &input->environments) {
        if (path_beneath(*environment, path))
            return false;
    }
    if (tree_excludes(input->tree, path))
        return false;
    return path_equal(own, manifest_root_path(store, manifest)) || path_equal(own, path) ||
           path_beneath(own, path);
}

static bool machine_failed_in(const struct input *input) {
    FOR_EACH (found, &input->found) {
        if (found->failure && !error_is_the_inputs(found->failure))
            return true;
    }
    return false;
}

/* Whether a file that could not be read is still the same is not known. What a program
 * generated stays, whichever records a later run is given. */
static bool find_if_seen(struct root *root, const char *path, bool *is_seen, struct error *error) {
    bool is_generated =
        strstr(path, "/" USAGE_GENERATED "/") && !generated_is_walked(&root->input->root, path);
    *is_seen = !is_generated && is_of_input(root->input, root->store, &root->old, path);
    if (!*is_seen || root->store->is_in_image)
        return true;
    if (file_may_be_read(path) && !machine_failed_in(root->input))
        return true;
    return path_find_if_gone(&root->pool, path, is_seen, error);
}

static bool has_arch(const cubin_list *cubins, struct sidecar_cubin cubin, bool exactly) {
    FOR_EACH (each, cubins) {
        if (exactly ? cubins_are_equal(*each, cubin)
                    : sidecar_cubin_arch(*each) == sidecar_cubin_arch(cubin))
            return true;
    }
    return false;
}

static bool add_cubin(struct pool *pool, struct stored_file *stored, struct sidecar_cubin cubin,
                      struct error *error) {
    return has_arch(&stored->cubins, cubin, true) ||
           VECTOR_PUSH(pool, error, &stored->cubins, cubin);
}

static bool add_text(struct pool *pool, string_list *texts, const char *text, struct error *error) {
    return text && VECTOR_PUSH(pool, error, texts, text);
}

/* Those that the run has stored, or has found to serve its GPUs. */
static bool add_cubins_of_run(struct pool *pool, const struct gpu_file *file,
                              struct stored_file *stored, struct error *error) {
    const struct matches *matches = &file->task->matches;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        const struct match *match = &matches->modules.items[cursor.module];
        bool is_new = file->task->is_stored && decision_gains(&decision, ROUTE_STORE);
        if (!is_new && !(decision.is_in_store && !decision.is_in_other_store))
            continue;
        struct sidecar_cubin cubin =
            is_new ? cubin_note(decision.job->target, decision.job->ptxas->version)
                   : cubin_note(decision.ours, decision.made_with);
        if (!add_cubin(pool, stored, cubin, error))
            return false;
        if (is_new && !match->has_wrappers &&
            !add_text(pool, &stored->keys, stored_key(pool, match_key(match), error), error))
            return false;
    }
    return true;
}

/* Those of earlier runs, for other GPUs. */
static bool add_earlier_cubins(struct pool *pool, const struct matches *matches,
                               const struct stored_file *old, struct stored_file *stored,
                               struct error *error) {
    cubin_list of_run = stored->cubins;
    FOR_EACH (match, &matches->modules) {
        FOR_EACH (cubin, &match->cubins) {
            of_run.items = stored->cubins.items;
            bool stays =
                has_arch(&old->cubins, cubin->note, true) && !has_arch(&of_run, cubin->note, false);
            if (stays && !add_cubin(pool, stored, cubin->note, error))
                return false;
        }
    }
    return true;
}

/* With `all`, also those whose packs are missing. */
static bool add_keys(struct pool *pool, const struct matches *matches, bool all,
                     struct stored_file *stored, struct error *error) {
    FOR_EACH (fit, &matches->fits) {
        if (!fit->has_pack && !all)
            continue;
        const char *shape = stored_shape(pool, matches->layout, fit->shape, error);
        if (!add_text(pool, &stored->shapes, shape, error) ||
            !add_text(pool, &stored->keys, stored_key(pool, fit->key, error), error))
            return false;
    }
    FOR_EACH (match, &matches->modules) {
        if (match->has_wrappers || (!match->cubins.count && !all))
            continue;
        if (!add_text(pool, &stored->keys, stored_key(pool, match_key(match), error), error))
            return false;
    }
    return true;
}

static bool is_original_of(const struct stored_file *old, const struct gpu_file *file) {
    const struct record *record = &file->task->binary.record;
    if (!old || !file->node->is_patched || record->pruned)
        return false;
    return !old->sha256 || strcmp(old->sha256, digest_hex(&record->original_digest).text) == 0;
}

struct comparison {
    struct root *root;
    bool fits_run;
    struct manifest possible; /* The keys that the input's files could have. */
    struct error *error;
};

static bool add_content(struct comparison *comparison, const struct gpu_file *file,
                        const struct stored_file *old, struct stored_file *stored) {
    struct pool *pool = &comparison->root->pool;
    const struct matches *matches = &file->task->matches;
    struct error *error = comparison->error;
    struct stored_file own = {.path = stored->path};
    if (comparison->fits_run && !gpu_file_is_left_out(file) &&
        !add_cubins_of_run(pool, file, &own, error))
        return false;
    if (old && !add_earlier_cubins(pool, matches, old, &own, error))
        return false;
    if (own.cubins.count && !add_keys(pool, matches, false, &own, error))
        return false;
    return stored_file_join(pool, stored, &own, error);
}

static bool add_binary(struct comparison *comparison, const struct gpu_file *file) {
    struct root *root = comparison->root;
    struct pool *pool = &root->pool;
    struct error *error = comparison->error;
    struct stored_file stored = {.path =
                                     name_file(pool, root->store, &root->old, file->node, error)};
    struct stored_file possible = stored;
    if (!stored.path)
        return false;
    const struct stored_file *old = manifest_find(&root->old, stored.path);
    for (const struct gpu_file *each = file; each; each = each->original) {
        if (!add_content(comparison, each, old, &stored) ||
            (old && !add_keys(pool, &each->task->matches, true, &possible, error)))
            return false;
    }
    bool keeps_original = !file->original && is_original_of(old, file);
    if (keeps_original && (!stored_file_join(pool, &stored, old, error) ||
                           !stored_file_join(pool, &possible, old, error)))
        return false;
    return VECTOR_PUSH(pool, error, &comparison->possible.files, possible) &&
           (!stored.keys.count || VECTOR_PUSH(pool, error, &root->new.files, stored));
}

static bool take_old_file(struct comparison *comparison, const struct stored_file *old) {
    struct root *root = comparison->root;
    struct error *error = comparison->error;
    const struct stored_file *now = manifest_find(&comparison->possible, old->path);
    if (now)
        return stored_file_has_keys_of(now, old) ||
               VECTOR_PUSH(&root->pool, error, &root->stale, old->path);
    const char *path = manifest_file_path(&root->pool, root->store, &root->old, old, error);
    bool is_seen;
    if (!path || !find_if_seen(root, path, &is_seen, error))
        return false;
    if (is_seen)
        return VECTOR_PUSH(&root->pool, error, &root->stale, old->path);
    return VECTOR_PUSH(&root->pool, error, &root->new.files, *old);
}

static bool is_whole_root(const struct root *root) {
    return path_equal(root->input->root.location, manifest_root_path(root->store, &root->old));
}

static bool add_request(struct root *root, struct error *error) {
    struct session *session = session_of(&root->input->root);
    struct buffer before = {.pool = &root->pool, .error = error};
    struct buffer after = before;
    struct requests *requests = &root->new.requests;
    if (!manifest_keeps_requests(root->store, &root->old) || !is_whole_root(root))
        return true;
    unsigned driver = policy_driver(&session->policy, input_is_in_place(root->input));
    if (!requests_put(&before, requests) ||
        !requests_add(&root->pool, requests, &session->tree.targets, &session->tree.options, driver,
                      error) ||
        !requests_put(&after, requests))
        return false;
    root->is_due |= !bytes_equal(buffer_bytes(&before), buffer_bytes(&after));
    return true;
}

static bool check_records(struct root *root, struct error *error) {
    const char *untrue;
    bool changed;
    if (!root_provenance_find_untrue(&root->pool, root->store, &root->old, &untrue, error) ||
        !manifest_find_if_privacy_changed(&root->pool, root->store, &root->new, &changed, error))
        return false;
    root->is_due |= untrue || changed;
    return true;
}

/* An environment with nothing to store today may need something after an upgrade. */
static bool is_wanted(const struct root *root) {
    if (root->new.files.count)
        return true;
    return !root->store->is_of_root &&
           (root->old.is_there || root->input->root.format == &environment_format);
}

static bool find_differences(struct root *root, struct error *error) {
    root->is_due |= root->old.is_damaged || root->old.files.count != root->new.files.count;
    FOR_EACH (file, &root->new.files) {
        const struct stored_file *old = manifest_find(&root->old, file->path);
        root->is_due |= !old || !stored_files_need_the_same(old, file);
        if (old && stored_file_has_keys_of(old, file))
            continue;
        if (!VECTOR_PUSH(&root->pool, error, &root->unlisted, file->path))
            return false;
    }
    if (!is_wanted(root))
        root->is_due = root->old.is_there || root->old.files.count;
    return true;
}

bool root_compare(struct root *root, bool fits_run, struct error *error) {
    struct comparison comparison = {root, fits_run, .error = error};
    struct pool *pool = &root->pool;
    if (!read_manifest(pool, root->input, root->store, &root->old, error))
        return false;
    root->new = root->old;
    if (root->old.is_private)
        return true;
    memset(&root->new.files, 0, sizeof root->new.files);
    FOR_EACH (node, &root->input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        if (file->task->matches.sidecar == root->store && file->fits_store &&
            !add_binary(&comparison, file))
            return false;
    }
    if (!manifest_tidy(pool, &comparison.possible, error))
        return false;
    FOR_EACH (old, &root->old.files) {
        if (!take_old_file(&comparison, old))
            return false;
    }
    if (!manifest_tidy(pool, &root->new, error))
        return false;
    if (fits_run && (!add_request(root, error) || !check_records(root, error)))
        return false;
    return find_differences(root, error);
}

static bool hash_file(struct root *root, const struct node *node, struct stored_file *stored,
                      struct error *error) {
    const struct stored_file *old = manifest_find(&root->old, stored->path);
    const struct gpu_file *file = gpu_file_of(node);
    struct digest digest;
    stored->size = node->size;
    if (file && node->is_patched && !file->task->binary.record.pruned) {
        digest = file->task->binary.record.original_digest;
        stored->size = file->task->binary.record.original_size;
    } else if (old && old->sha256 && old->size == node->size &&
               stored_file_has_keys_of(old, stored)) {
        stored->sha256 = old->sha256;
        return true;
    } else if (!node->is_on_disk) {
        digest = node->parent->members.items[node->member].digest;
    } else if (!file_digest(node->location, &digest, error)) {
        return false;
    }
    stored->sha256 = pool_copy(&root->pool, bytes_of_text(digest_hex(&digest).text), error);
    return stored->sha256 != NULL;
}

static bool hash_files(struct root *root, struct error *error) {
    FOR_EACH (node, &root->input->binaries) {
        if (gpu_file_of(*node)->task->matches.sidecar != root->store)
            continue;
        const char *path = name_file(&root->pool, root->store, &root->old, *node, error);
        struct stored_file *stored = path ? manifest_find(&root->new, path) : NULL;
        if (!path ||
            (stored && !stored->sha256 && !hash_file(root, node_file(*node), stored, error)))
            return false;
    }
    return true;
}

/* No root reached what the walk found in the store, so a sync may have freed it since. */
static bool check_keys(struct root *root, const struct stored_file *file, struct error *error) {
    FOR_EACH (text, &file->keys) {
        struct sidecar_hash key;
        string_list packs = {0};
        sidecar_read_key(*text, &key);
        const char *directory = packs_directory(&root->pool, root->store, key, error);
        if (!directory ||
            !root->store->files->list(root->store, &root->pool, directory, &packs, error))
            return false;
        if (!packs.count)
            return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again",
                             "another run has freed the stored code for %s meanwhile", file->path);
    }
    return true;
}

bool root_write(struct root *root, struct error *error) {
    if (!root->is_due)
        return true;
    if (!is_wanted(root))
        return manifest_remove(root->store, &root->old, error);
    FOR_EACH (path, &root->unlisted) {
        if (!check_keys(root, manifest_find(&root->new, *path), error))
            return false;
    }
    FOR_EACH (old, &root->old.files) {
        const struct stored_file *now = manifest_find(&root->new, old->path);
        root->store->has_garbage |= !now || !stored_file_has_keys_of(now, old);
        FOR_EACH (cubin, &old->cubins)
            root->store->has_garbage |= now && !has_arch(&now->cubins, *cubin, true);
    }
    root->new.mount = NULL;
    return hash_files(root, error) &&
           root_provenance_publish(&root->pool, root->store, &root->new,
                                   root->input->tree->source_date, error);
}

static bool drop_files(struct pool *pool, struct input *input, struct sidecar *store,
                       struct manifest *manifest, size_t *count, struct error *error) {
    const char *root = manifest_root_path(store, manifest);
    bool is_under_input = is_of_input(input, store, manifest, root);
    size_t kept = 0;
    FOR_EACH (file, &manifest->files) {
        const char *path = manifest_file_path(pool, store, manifest, file, error);
        if (!path)
            return false;
        /* A link may lead out of one root and into another, which then has no say over it. */
        bool goes = path_root_length(file->path)
                        ? is_under_input && !tree_excludes(input->tree, path)
                        : is_of_input(input, store, manifest, path);
        if (!goes)
            manifest->files.items[kept++] = *file;
    }
    bool loses = kept < manifest->files.count;
    *count += manifest->files.count - kept;
    manifest->files.count = kept;
    if (tree_has_flag(input->tree, FATBIN_DRY_RUN))
        return true;
    if (!kept && (is_under_input || store->is_of_root))
        return manifest_remove(store, manifest, error);
    store->has_garbage |= loses;
    return !loses ||
           root_provenance_publish(pool, store, manifest, input->tree->source_date, error);
}

bool roots_drop_input(struct input *input, struct sidecar *store, size_t *count,
                      struct error *error) {
    struct pool pool = {0};
    manifest_list all = {0};
    struct manifest own;
    bool dropped = root_read_own(&pool, input, store, &own, error);
    if (dropped && own.is_damaged && !tree_has_flag(input->tree, FATBIN_DRY_RUN))
        dropped = manifest_remove(store, &own, error);
    dropped = dropped && manifest_read_all(&pool, store, &all, error);
    FOR_EACH (manifest, &all) {
        if (dropped && !manifest->is_damaged)
            dropped = drop_files(&pool, input, store, manifest, count, error);
    }
    pool_free(&pool);
    return dropped;
}

static bool read_manifest_once(struct input *input, struct error *error) {
    if (input->manifest)
        return true;
    struct manifest *manifest = POOL_NEW(&input->pool, struct manifest, 1, error);
    if (!manifest || !read_manifest(&input->pool, input, input->sidecar, manifest, error))
        return false;
    input->manifest = manifest;
    return true;
}

bool root_lacks_original(const struct gpu_file *file, bool *lacks, struct error *error) {
    struct input *input = file->node->input;
    *lacks = false;
    if (!file->node->is_patched)
        return true;
    if (!read_manifest_once(input, error))
        return false;
    const char *path = name_file(&input->pool, input->sidecar, input->manifest, file->node, error);
    if (!path)
        return false;
    const struct stored_file *stored = manifest_find(input->manifest, path);
    cubin_list cubins = is_original_of(stored, file) ? stored->cubins : (cubin_list){0};
    FOR_EACH (addition, &file->task->binary.record.additions) {
        bool is_asked_for = false;
        FOR_EACH (target, file->plan->targets)
            is_asked_for |= addition->arch.number == target->number;
        *lacks |=
            is_asked_for && !has_arch(&cubins, cubin_note(addition->arch, addition->ptxas), false);
    }
    return true;
}
