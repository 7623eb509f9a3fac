#include "deliver/store.h"

#include "base/path.h"
#include "base/system.h"
#include "deliver/garbage.h"
#include "deliver/migration.h"
#include "deliver/roots.h"
#include "formats/image/stores.h"
#include "formats/records/installation.h"
#include "rewrite/original.h"
#include "sidecar/activation.h"
#include "sidecar/disk.h"
#include "sidecar/entries.h"
#include "sidecar/modulefile.h"
#include "tree/publish.h"

static struct sidecar *open_once(const char *path, bool is_of_root, struct session *session,
                                 struct error *error) {
    FOR_EACH (known, &session->sidecars) {
        if (path_equal((*known)->path, path))
            return *known;
    }
    struct sidecar *store = disk_open(&session->pool, path, is_of_root, error);
    if (!store || !VECTOR_PUSH(&session->pool, error, &session->sidecars, store))
        return NULL;
    return activation_examine(store, error) ? store : NULL;
}

static bool open_own(struct input *input, bool makes, struct sidecar **store, struct error *error) {
    const char *root;
    if (!input_find_store_root(input, &root, error))
        return false;
    if (!root)
        return true;
    const char *path = path_join(&input->pool, root, SIDECAR_DIRECTORY, error);
    if (!path)
        return false;
    if (!makes && file_info(path).kind != FILE_DIRECTORY)
        return true;
    if (input->sidecar && file_is_same(file_info(path), file_info(input->sidecar->path)))
        return true;
    *store = open_once(path, true, session_of(&input->root), error);
    return *store != NULL;
}

bool store_open(struct input *input, struct session *session, struct error *error) {
    const char *given = session->tree.options.sidecar_dir;
    bool makes = policy_makes_stores(&session->policy);
    if (!policy_reads_stores(&session->policy) || input->source.output_dir)
        return true;
    if (!given)
        return open_own(input, makes, &input->sidecar, error);
    enum file_kind kind = file_info(given).kind;
    if (kind != FILE_DIRECTORY && (kind != FILE_MISSING || !makes))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check --sidecar-dir", "%s is not a directory",
                         given);
    const char *path = path_absolute(&input->pool, given, error);
    input->sidecar = path ? open_once(path, false, session, error) : NULL;
    return input->sidecar && open_own(input, false, &input->other_sidecar, error);
}

/* One that was named has modulefiles. */
bool store_open_input(struct input *input, struct session *session, struct sidecar **store,
                      struct error *error) {
    const char *path = input->root.location;
    *store = NULL;
    bool is_store;
    if (!sidecar_find_at(path, &is_store, error))
        return false;
    if (!is_store)
        return true;
    const char *modules = path_join(&input->pool, path, MODULEFILE_DIRECTORY, error);
    if (!modules)
        return false;
    bool is_of_root =
        path_equal(path_name(path), SIDECAR_DIRECTORY) && file_info(modules).kind == FILE_MISSING;
    *store = open_once(path, is_of_root, session, error);
    return *store != NULL;
}

/* Sets NULL where the file has been changed since it was patched. */
static bool read_original(const struct gpu_file *file, struct blob **original,
                          struct error *error) {
    const struct task *task = file->task;
    *original = file->node->is_patched ? NULL : blob_hold(task->content);
    if (*original || task->binary.record.pruned)
        return true;
    bool is_whole = false;
    struct draft *draft = draft_create(system_temporary_directory(), error);
    bool written = draft && original_write(&task->binary, draft, &is_whole,
                                           file->policy->tree->monitor, error);
    if (written && is_whole)
        *original = blob_of_draft(draft, error);
    draft_close(draft);
    return written && (!is_whole || *original);
}

bool store_open_original(struct gpu_file *file, struct session *session, struct error *error) {
    const struct sidecar *store = file->task->matches.sidecar;
    if (!store || !file->uses_store || !store->is_of_root || !file->node->is_on_disk)
        return true;
    if (gpu_file_is_left_out(file) || !file->key.may_be_patched ||
        !installation_is_environment(store->root))
        return true;
    bool is_needed = gpu_file_gains(file, ROUTE_PATCH);
    if (!is_needed && !root_lacks_original(file, &is_needed, error))
        return false;
    if (!is_needed)
        return true;
    struct blob *original;
    if (!read_original(file, &original, error))
        return false;
    bool opened =
        !original || gpu_file_open_original(file, original, &session->window.tasks, error);
    blob_release(&original);
    return opened;
}

bool store_is_used(const struct input *input) {
    bool is = input->sidecar;
    FOR_EACH (node, &input->binaries)
        is = is || gpu_file_of(*node)->key.store;
    return is;
}

bool store_gains_from(const struct gpu_file *file) {
    return gpu_file_gains(file, ROUTE_STORE) ||
           (file->original && gpu_file_gains(file->original, ROUTE_STORE));
}

static bool is_due(const struct gpu_file *file) {
    if (!file->uses_store || gpu_file_is_left_out(file) || file->policy->aim != AIM_ADD)
        return false;
    return gpu_file_gains(file, ROUTE_STORE) || matches_are_untidy(&file->task->matches);
}

bool store_needs_content_of(const struct gpu_file *file) {
    return is_due(file) || (file->original && is_due(file->original));
}

static bool has_file_due(const struct input *input, const struct sidecar *store) {
    FOR_EACH (node, &input->binaries) {
        if (gpu_file_of(*node)->key.store == store && store_needs_content_of(gpu_file_of(*node)))
            return true;
    }
    return false;
}

/* A failure here would be met again, and told, when the store is written. */
static bool image_store_is_due(struct input *input, struct sidecar *store) {
    if (session_of(&input->root)->policy.aim == AIM_RESTORE)
        return store->is_used || image_store_has_library(store);
    if (store->entries.count || has_file_due(input, store) || image_store_needs_renewal(store))
        return true;
    struct root root = {input, store, .is_due = false};
    struct error ignored;
    bool is = !root_compare(&root, true, &ignored) || root.is_due;
    pool_free(&root.pool);
    return is || (store->is_used && !image_store_is_fully_named(store));
}

bool store_changes_image(const struct node *file_system) {
    enum aim aim = session_of(file_system)->policy.aim;
    if ((aim != AIM_ADD && aim != AIM_RESTORE) || node_obstacle(file_system))
        return false;
    FOR_EACH (store, &file_system->image.stores) {
        if (image_store_is_due(file_system->input, *store))
            return true;
    }
    return false;
}

static bool check_library(const struct gpu_file *file, struct error *error) {
    const char *system = file->task->binary.object.system;
    for (const struct sidecar_library *library = sidecar_libraries; library->name; library++) {
        if (strstr(library->name, system))
            return true;
    }
    return FAIL_WITH(
        error, FATBIN_ERROR_UNSUPPORTED,
        "run fatpatch on that system, or build it where that system's cross-compiler is installed",
        "this build of fatpatch has no sidecar library for %s", system);
}

/* Fails where a file of someone else's is in the way. */
static bool list_activation(struct pool *pool, const struct sidecar *store, activation_list *files,
                            struct error *error) {
    if (!activation_list_files(pool, store, files, error))
        return false;
    if (!store->is_of_root && !modulefile_list(pool, store, files, error))
        return false;
    return activation_check(files, error);
}

/* The least that it adds to the store. */
static uint64_t size_to_store(const struct gpu_file *file) {
    uint64_t size = 0;
    for (; file; file = file->original) {
        struct decisions cursor = {.file = file};
        for (struct decision decision; decisions_next(&cursor, &decision);) {
            if (decision_gains(&decision, ROUTE_STORE))
                size += cursor.gpu ? 1 : decision.fatbin->bytes.size;
        }
    }
    return size;
}

/* The store itself is made only when there is something to put into it. */
static bool check_room(struct input *input, uint64_t size, struct error *error) {
    const char *directory = input->sidecar->path;
    while (directory && file_info(directory).kind == FILE_MISSING &&
           strlen(directory) > path_root_length(directory))
        directory = path_parent(&input->pool, directory, error);
    const char *place = directory ? path_join(&input->pool, directory, ".pack", error) : NULL;
    if (!place)
        return false;
    /* A run that was killed in this check has left a draft where no write would look for it. */
    if (!tree_has_flag(input->tree, FATBIN_DRY_RUN) && !output_sweep(directory, input->tree, error))
        return false;
    return output_check(place, size, input->tree, error) ||
           FAIL_ADVISING(error, "choose another place for the store with --sidecar-dir");
}

bool store_check(struct input *input, struct session *session, struct error *error) {
    (void)session;
    uint64_t size = 0;
    FOR_EACH (node, &input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        if (!store_gains_from(file))
            continue;
        if (!check_library(file, error))
            return FAIL_IN_NODE(error, *node);
        size += file->key.store->is_in_image ? 0 : size_to_store(file);
    }
    if (!size)
        return true;
    if (!list_activation(&input->pool, input->sidecar, &(activation_list){0}, error))
        return false;
    if (input->sidecar->is_of_root && !installation_check_frozen(input, error))
        return false;
    struct manifest manifest;
    return root_read_own(&input->pool, input, input->sidecar, &manifest, error) &&
           check_room(input, size, error);
}

static bool write_packs(const struct gpu_file *file, struct session *session, struct error *error) {
    struct pool pool = {0};
    order_list order;
    struct delivery delivery = {&order, &session->batch.spool, file->barrier,
                                session->tree.monitor};
    bool written = gpu_file_order(&pool, file, ROUTE_STORE, &order, error) &&
                   matches_store(&file->task->matches, &delivery, error);
    pool_free(&pool);
    return written;
}

static bool write_file(struct gpu_file *file, struct session *session, struct error *error) {
    bool is_real = session_writes_for_real(session);
    if (is_real && !gpu_file_is_compiled(file))
        return true;
    if (is_real && !file->task->is_stored && !write_packs(file, session, error))
        return FAIL_IN_NODE(error, file->node);
    file->task->is_stored = true;
    if (!file->is_original && gpu_file_gains(file, ROUTE_STORE))
        file->node->action = is_real ? FATBIN_STORED : FATBIN_WOULD_WRITE;
    return true;
}

static bool write_files(struct input *input, const struct sidecar *store, struct error *error) {
    FOR_EACH (node, &input->binaries) {
        for (struct gpu_file *file = gpu_file_of(*node); file; file = file->original) {
            if (file->key.store == store && is_due(file) &&
                !write_file(file, session_of(*node), error))
                return false;
        }
    }
    return true;
}

static bool stamp_file(const struct gpu_file *file, struct error *error) {
    const struct matches *matches = &file->task->matches;
    FOR_EACH (fit, &matches->fits) {
        struct sidecar_stamp stamp = {fit->shape, file->node->info, fit->key};
        bool is_needed =
            fit->has_pack && fit->size > SIDECAR_ALWAYS_READ_SIZE && file->node->is_on_disk;
        if (is_needed && !sidecar_stamp(matches->sidecar, stamp, error))
            return false;
    }
    FOR_EACH (stamp, &matches->stamps) {
        if (!file->task->is_stored && !sidecar_stamp(matches->sidecar, *stamp, error))
            return false;
    }
    return true;
}

/* Many inputs share one store, and need be told only once. */
static bool explain_use(struct input *input, struct sidecar *store, const activation_list *files,
                        struct error *error) {
    bool has_modulefile = false;
    if (input->knows_of_store)
        return true;
    input->knows_of_store = true;
    FOR_EACH (file, files) {
        has_modulefile |= strstr(file->path, "/" MODULEFILE_DIRECTORY "/" MODULEFILE_NAME) != NULL;
        if (file->is_for_python)
            return node_add_note(
                &input->root,
                "its Python now uses the sidecar store; start other programs with 'fatpatch run'",
                error);
    }
    if (store->is_explained)
        return true;
    store->is_explained = true;
    const char *modules = path_join(&input->pool, store->path, MODULEFILE_DIRECTORY, error);
    const char *const command[] = {"fatpatch", "run", "--sidecar-dir", store->path, "--",
                                   "COMMAND",  NULL};
    const char *const use[] = {"module", "use", modules, NULL};
    const char *const load[] = {"module", "load", MODULEFILE_NAME, NULL};
    if (!modules ||
        !input_add_step(input, "to run a program with the sidecar store", command, error))
        return false;
    return !has_modulefile || (input_add_step(input, "or to offer it as a module", use, error) &&
                               input_add_step(input, "which a user then loads", load, error));
}

/* It may lie on another file system than the store. All who may use site-packages must read it. */
static bool write_hook(struct input *input, const struct activation_file *file,
                       struct error *error) {
    struct bytes old;
    struct error ignored;
    if (file_read(&input->pool, file->path, &old, &ignored) && bytes_equal(old, file->content))
        return true;
    const char *site = path_parent(&input->pool, file->path, error);
    if (!site || !output_sweep(site, input->tree, error))
        return false;
    struct draft *draft = draft_create_for(DRAFT_SHARED, site, error);
    bool written = draft && draft_append(draft, file->content, error) && draft_sync(draft, error) &&
                   draft_publish(draft, file->path, error);
    draft_close(draft);
    return written;
}

static bool activate(struct input *input, struct sidecar *store, activation_list *files,
                     struct error *error) {
    if (store->is_in_image)
        return image_store_activate(store, error);
    if (!list_activation(&input->pool, store, files, error))
        return false;
    for (size_t i = 0; !store->is_activated && i < files->count; i++) {
        const struct activation_file *file = &files->items[i];
        struct new_file new = {file->path, .must_last = true};
        if (!(file->is_for_python ? write_hook(input, file, error)
                                  : sidecar_put(store, new, file->content, error)))
            return false;
    }
    store->is_activated = true;
    store->needs_renewal = false;
    return true;
}

/* At each moment, the library that is there finds the files that it reads. */
bool store_renew(struct input *input, struct sidecar *store, struct error *error) {
    bool is_old = store->entries.count > 0;
    if (is_old && !migration_copy(store, input->tree, error))
        return false;
    bool is_outdated = store->is_in_image ? image_store_needs_renewal(store) : store->needs_renewal;
    if ((is_old || is_outdated) && !activate(input, store, &(activation_list){0}, error))
        return false;
    return !is_old || entries_remove(store, error);
}

static bool note_dropped(struct input *input, size_t count, struct error *error) {
    if (!count)
        return true;
    const char *note = pool_format(&input->pool, error, "%zu %s %s dropped from the sidecar store",
                                   count, count == 1 ? "file" : "files",
                                   tree_has_flag(input->tree, FATBIN_DRY_RUN) ? "would be"
                                   : count == 1                               ? "was"
                                                                              : "were");
    return node_add_note(&input->root, note, error);
}

/* The root is compared once more, since another run may have changed it before the lock was had. */
static bool write_under_lock(struct input *input, struct sidecar *store, struct error *error) {
    struct root root = {input, store, .is_due = false};
    if (!disk_lock(store, error))
        return false;
    bool written = store_renew(input, store, error) && write_files(input, store, error) &&
                   root_compare(&root, true, error) && root_write(&root, error);
    disk_unlock(store);
    pool_free(&root.pool);
    return written;
}

static bool make_ready(struct input *input, bool serves, struct error *error) {
    struct sidecar *store = input->sidecar;
    activation_list files = {0};
    if (!serves && !(store->is_used && !store->is_of_root))
        return true;
    if (!activate(input, store, &files, error))
        return false;
    FOR_EACH (node, &input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        if (file->task->matches.sidecar == store && !stamp_file(file, error))
            return false;
    }
    return !serves || explain_use(input, store, &files, error);
}

static bool gains_from_any(const struct input *input) {
    FOR_EACH (node, &input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        if (file->key.store == input->sidecar && store_gains_from(file))
            return true;
    }
    return false;
}

static bool may_write(struct input *input, bool *may, struct error *error) {
    const struct sidecar *store = input->sidecar;
    const char *frozen = NULL;
    if (store->is_of_root && !installation_find_frozen_marker(input, &frozen, error))
        return false;
    *may = !frozen && system_may_fill(&input->pool, store->path);
    return true;
}

static bool write_on_disk(struct input *input, struct session *session, struct root *root,
                          struct error *error) {
    struct sidecar *store = input->sidecar;
    bool gains = has_file_due(input, store);
    bool may;
    if (!may_write(input, &may, error) || !root_compare(root, true, error))
        return false;
    bool serves = gains || root->new.files.count;
    if (!may && !gains_from_any(input))
        return !root->unlisted.count ||
               node_add_note(&input->root,
                             "the store may not be written, so it does not know that this needs it",
                             error);
    bool changes = gains || root->is_due || store->entries.count || store->needs_renewal;
    input->changes_sidecar = changes;
    if (!session->tree.options.shard_count && !note_dropped(input, root->stale.count, error))
        return false;
    if (!session_writes_for_real(session))
        return write_files(input, store, error);
    if (changes && !write_under_lock(input, store, error))
        return false;
    /* This also frees what a killed run has left. */
    store->has_garbage |= store->is_of_root && file_info(store->path).kind == FILE_DIRECTORY;
    return make_ready(input, serves, error);
}

static bool finish_image_store(struct sidecar *store, struct error *error) {
    struct freed freed;
    return garbage_collect(store, &freed, error) &&
           image_store_finish(store, freed.is_empty, error);
}

static bool write_in_image(struct input *input, struct sidecar *store, struct error *error) {
    if (!session_writes_for_real(session_of(&input->root)))
        return write_files(input, store, error);
    return write_under_lock(input, store, error) && finish_image_store(store, error);
}

typedef bool (*store_pass)(struct input *input, struct sidecar *store, struct error *error);

static bool for_image_stores(struct input *input, store_pass pass, struct error *error) {
    FOR_EACH_NODE (node, &input->root) {
        FOR_EACH (store, &node->image.stores) {
            if (node->image.changes_stores && image_store_is_due(input, *store) &&
                !pass(input, *store, error))
                return FAIL_IN_NODE(error, node);
        }
    }
    return true;
}

bool store_write(struct input *input, struct session *session, struct error *error) {
    struct sidecar *store = input->sidecar;
    if (!for_image_stores(input, write_in_image, error))
        return false;
    if (!store || !(policy_uses_store(&session->policy, store) || store->needs_renewal))
        return true;
    struct root root = {input, store, .is_due = false};
    bool written = write_on_disk(input, session, &root, error);
    pool_free(&root.pool);
    return written;
}

bool store_write_early(struct input *input, struct session *session, struct error *error) {
    bool has_any = false;
    FOR_EACH (node, &input->binaries) {
        for (const struct gpu_file *file = gpu_file_of(*node); file; file = file->original)
            has_any |= file->key.store == input->sidecar && !file->task->is_stored &&
                       is_due(file) && gpu_file_is_compiled(file);
    }
    if (!has_any || !input->sidecar)
        return true;
    struct root root = {input, input->sidecar, .is_due = false};
    bool written = write_on_disk(input, session, &root, error);
    pool_free(&root.pool);
    return written;
}

/* What is about to go whole need not be migrated first. */
static bool drop_input(struct input *input, struct sidecar *store, size_t *count,
                       struct error *error) {
    const char *const *exclude = input->tree->options.excludes;
    bool goes_whole = store->is_in_image || (store->is_of_root && !(exclude && *exclude) &&
                                             path_equal(input->root.location, store->root));
    if (!goes_whole && !store_renew(input, store, error))
        return false;
    return roots_drop_input(input, store, count, error) &&
           (!store->entries.count || entries_remove(store, error));
}

static bool undo_in_image(struct input *input, struct sidecar *store, struct error *error) {
    size_t count = 0;
    return tree_has_flag(input->tree, FATBIN_DRY_RUN) ||
           (drop_input(input, store, &count, error) && finish_image_store(store, error));
}

static bool undo_on_disk(struct input *input, struct sidecar *store, struct error *error) {
    size_t count = 0;
    if (!store || !(store->is_used || store->is_of_root))
        return true;
    if (store->is_of_root && !installation_check_frozen(input, error))
        return false;
    if (tree_has_flag(input->tree, FATBIN_DRY_RUN)) {
        if (!roots_drop_input(input, store, &count, error))
            return false;
    } else {
        if (!disk_lock(store, error))
            return false;
        bool dropped = drop_input(input, store, &count, error);
        disk_unlock(store);
        store->has_garbage = true;
        if (!dropped)
            return false;
    }
    input->changes_sidecar |= count > 0;
    return note_dropped(input, count, error);
}

bool store_undo(struct input *input, struct session *session, struct error *error) {
    (void)session;
    return for_image_stores(input, undo_in_image, error) &&
           undo_on_disk(input, input->sidecar, error) &&
           undo_on_disk(input, input->other_sidecar, error);
}

/* A store that was named keeps its library, which modulefiles and images may name. */
static bool close_store(struct sidecar *store, struct error *error) {
    struct freed freed;
    if (!disk_lock(store, error))
        return false;
    bool closed = garbage_collect(store, &freed, error);
    bool goes = closed && freed.is_empty && store->is_of_root;
    closed = closed && (!goes || activation_remove(store, error));
    disk_unlock(store);
    return closed && (!goes || disk_remove(store, error));
}

bool store_close_all(struct session *session, struct error *error) {
    FOR_EACH (store, &session->sidecars) {
        bool waits = session->leaves_garbage && !(*store)->is_of_root;
        if ((*store)->has_garbage && !waits && !close_store(*store, error))
            return false;
    }
    return true;
}
