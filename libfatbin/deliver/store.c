#include "deliver/store.h"

#include "base/path.h"
#include "base/stream.h"
#include "base/system.h"
#include "formats/image/stores.h"
#include "formats/records/installation.h"
#include "rewrite/original.h"
#include "sidecar/activation.h"
#include "sidecar/modulefile.h"
#include "tree/publish.h"

/* Sets NULL where the input can have none. */
static bool find_path(struct input *input, const char **path, struct error *error) {
    const char *given = input->tree->options.sidecar_dir;
    const char *root = NULL;
    *path = NULL;
    if (!given && !input_find_store_root(input, &root, error))
        return false;
    if (!given && !root)
        return true;
    *path = given ? path_absolute(&input->pool, given, error)
                  : path_join(&input->pool, root, SIDECAR_DIRECTORY, error);
    return *path != NULL;
}

static struct sidecar *open_once(const char *path, struct session *session, struct error *error) {
    FOR_EACH (known, &session->sidecars) {
        if (path_equal((*known)->path, path))
            return *known;
    }
    struct sidecar *sidecar = POOL_NEW(&session->pool, struct sidecar, 1, error);
    const char *kept = pool_copy(&session->pool, bytes_of_text(path), error);
    if (!sidecar || !kept || !VECTOR_PUSH(&session->pool, error, &session->sidecars, sidecar))
        return NULL;
    *sidecar = (struct sidecar){kept, .is_of_root = !session->tree.options.sidecar_dir,
                                .may_be_written = directory_may_be_written(path)};
    return sidecar_open(&session->pool, sidecar, error) ? sidecar : NULL;
}

bool store_open(struct input *input, struct session *session, struct error *error) {
    const char *given = session->tree.options.sidecar_dir;
    const char *path;
    if (!policy_reads_stores(&session->policy) || input->source.output_dir)
        return true;
    if (!find_path(input, &path, error))
        return false;
    if (!path)
        return true;
    enum file_kind kind = file_info(path).kind;
    bool makes = policy_makes_stores(&session->policy);
    if (given && kind != FILE_DIRECTORY && (kind != FILE_MISSING || !makes))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check --sidecar-dir", "%s is not a directory",
                         given);
    if (kind != FILE_DIRECTORY && !makes)
        return true;
    input->sidecar = open_once(path, session, error);
    return input->sidecar != NULL;
}

/* Whether the file has been patched for a GPU that the entry for its original lacks. */
static bool lacks_a_gpu(const struct gpu_file *file) {
    const struct entry_file *entry = gpu_file_entry_of_original(file);
    FOR_EACH (target, file->plan->targets) {
        bool is_added = false;
        bool is_stored = false;
        FOR_EACH (addition, &file->task->binary.record.additions)
            is_added |= addition->arch.number == target->number;
        for (uint64_t i = 0; entry && i < entry->entry->cubin_count; i++)
            is_stored |= sidecar_cubins(entry->entry)[i].gpu == target->number;
        if (is_added && !is_stored)
            return true;
    }
    return false;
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
    if (!gpu_file_gains(file, ROUTE_PATCH) && !lacks_a_gpu(file))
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

static bool image_store_is_due(const struct node *file_system, const struct sidecar *store) {
    FOR_EACH (entry, &store->files) {
        if (!entry->users)
            return true;
    }
    return image_store_needs_renewal(file_system, store) ||
           (store->files.count && !image_store_is_loaded(file_system, store));
}

bool store_changes_image(const struct node *file_system) {
    enum aim aim = session_of(file_system)->policy.aim;
    if ((aim != AIM_ADD && aim != AIM_RESTORE) || node_obstacle(file_system))
        return false;
    FOR_EACH (store, &file_system->image.stores) {
        if (image_store_is_due(file_system, *store))
            return true;
    }
    FOR_EACH (child, &file_system->children) {
        FOR_EACH_NODE (node, *child) {
            const struct gpu_file *file = gpu_file_of(node);
            bool is_its_own = file && file->key.store && file->key.store->is_in_image &&
                              node_file_system(node) == file_system;
            if (is_its_own && store_gains_from(file))
                return true;
        }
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
static bool list_activation(struct input *input, activation_list *files, struct error *error) {
    if (!activation_list_files(&input->pool, input->sidecar, files, error))
        return false;
    if (!input->sidecar->is_of_root && !modulefile_list(&input->pool, input->sidecar, files, error))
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

bool store_check(struct input *input, struct session *session, struct error *error) {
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
    const char *place = path_join(&input->pool, input->sidecar->path, "entry", error);
    if (!place || !list_activation(input, &(activation_list){0}, error))
        return false;
    if (input->sidecar->is_of_root && !installation_check_frozen(input, error))
        return false;
    return output_check(place, size, &session->tree, error) ||
           FAIL_ADVISING(error, "choose another place for the store with --sidecar-dir");
}

struct filling {
    const bytes_list *parts;
    const struct tree *tree;
};

static bool reads_back(struct bytes written) {
    const struct sidecar_entry *entry = sidecar_entry_check(written.data, written.size);
    for (uint64_t i = 0; entry && i < entry->module_count; i++) {
        if (!sidecar_fatbin_is_whole(entry, &sidecar_modules(entry)[i]))
            return false;
    }
    return entry != NULL;
}

static bool fill(void *context, struct draft *draft, const char *directory, struct error *error) {
    (void)directory;
    const struct filling *filling = context;
    FOR_EACH (part, filling->parts) {
        if (!stream_append(draft, *part, filling->tree->monitor, error))
            return false;
    }
    struct blob *written = blob_of_draft(draft, error);
    if (!written)
        return false;
    bool is_sound = reads_back(written->bytes);
    blob_release(&written);
    return is_sound || FAIL_DAMAGED(error, "its entry in the store does not read back") ||
           error_blame_output(error);
}

static const struct node *node_on_disk(const struct node *node) {
    while (!node->is_on_disk)
        node = node->parent;
    return node;
}

/* It gets the file's permissions, since it holds the file's code. */
static bool publish_entry(const struct gpu_file *file, const char *path, const bytes_list *parts,
                          struct error *error) {
    struct filling filling = {parts, file->policy->tree};
    bool is_there = false;
    FOR_EACH (entry, &file->key.store->files) {
        bool is_same = path_equal(entry->path, path);
        entry->users += is_same;
        is_there |= is_same && !entry->is_damaged;
    }
    if (is_there)
        return true;
    if (!file->key.store->is_in_image) {
        const struct node *source = node_on_disk(file->node);
        struct output output = {source->location, source->info, path};
        return output_write(&output, fill, &filling, filling.tree, error);
    }
    struct draft *draft = draft_create(system_temporary_directory(), error);
    bool written =
        draft && fill(&filling, draft, NULL, error) &&
        image_store_add(node_file_system(file->node), path, blob_of_draft(draft, error), error);
    draft_close(draft);
    return written;
}

static bool build_and_publish(struct pool *pool, const struct gpu_file *file,
                              struct session *session, struct error *error) {
    struct sidecar *sidecar = file->key.store;
    struct matches *matches = &file->task->matches;
    const struct node *node = file->node;
    const char *source = node->is_on_disk || sidecar->is_in_image
                             ? node->location
                             : path_join(pool, node_on_disk(node)->location, node->location, error);
    struct new_entry_file built = {0};
    order_list order;
    if (!source || !gpu_file_order(pool, file, ROUTE_STORE, &order, error))
        return false;
    if (!matches_build_entry(pool, matches, &order, &session->batch.spool,
                             sidecar_name_source(sidecar, source), &built, error))
        return false;
    const char *path = path_join(&session->pool, sidecar->path, built.name, error);
    if (!path || !publish_entry(file, path, &built.parts, error))
        return false;
    sidecar->has_gained = true;
    matches->wrappers_entry = built.has_slots || file->is_original ? path : NULL;
    return true;
}

static bool write_entry(struct gpu_file *file, struct session *session, struct error *error) {
    struct pool pool = {0};
    bool is_real = session_writes_for_real(session);
    bool written =
        !is_real || file->task->is_stored || build_and_publish(&pool, file, session, error);
    pool_free(&pool);
    if (!written)
        return FAIL_IN_NODE(error, file->node);
    file->task->is_stored = true;
    file->node->input->changes_sidecar |= !file->key.store->is_in_image;
    if (!file->is_original)
        file->node->action = is_real ? FATBIN_STORED : FATBIN_WOULD_WRITE;
    return true;
}

/* A file in an image has no inode yet, so the library stamps it as it runs. */
static bool stamp(const struct gpu_file *file, struct error *error) {
    const struct node *node = file->node;
    const char *entry = file->task->matches.wrappers_entry;
    if (!entry || file->key.store->is_in_image)
        return true;
    bool is_file = node->is_on_disk && !file->is_original;
    const char *path = sidecar_name_stamp(&node->input->pool, entry,
                                          file->is_original ? file->key.size : node->info.size,
                                          is_file ? &node->info : NULL, error);
    if (!path || file_info(path).kind != FILE_MISSING)
        return path != NULL;
    return output_write_bytes(&(struct output){.destination = path}, bytes_of_text(""),
                              file->policy->tree, error);
}

/* Many inputs share one store, and need be told only once. */
static bool explain_use(struct input *input, bool has_modulefile, struct error *error) {
    struct sidecar *sidecar = input->sidecar;
    if (sidecar->is_explained)
        return true;
    sidecar->is_explained = true;
    const char *modules = path_join(&input->pool, sidecar->path, MODULEFILE_DIRECTORY, error);
    const char *const command[] = {"fatpatch", "run", "--sidecar-dir", sidecar->path, "--",
                                   "COMMAND",  NULL};
    const char *const use[] = {"module", "use", modules, NULL};
    const char *const load[] = {"module", "load", MODULEFILE_NAME, NULL};
    if (!modules ||
        !input_add_step(input, "to run a program with the sidecar store", command, error))
        return false;
    return !has_modulefile || (input_add_step(input, "or to offer it as a module", use, error) &&
                               input_add_step(input, "which a user then loads", load, error));
}

static bool activate(struct input *input, struct error *error) {
    activation_list files = {0};
    bool is_loaded = false;
    bool has_modulefile = false;
    if (!list_activation(input, &files, error))
        return false;
    FOR_EACH (file, &files) {
        struct bytes old;
        struct error ignored;
        is_loaded |= file->is_for_python;
        has_modulefile |= strstr(file->path, "/" MODULEFILE_DIRECTORY "/" MODULEFILE_NAME) != NULL;
        /* A file that is right already may be in use, which Windows minds. */
        if (file_read(&input->pool, file->path, &old, &ignored) && bytes_equal(old, file->content))
            continue;
        if (!output_write_bytes(&(struct output){.destination = file->path}, file->content,
                                input->tree, error))
            return false;
    }
    if (!is_loaded)
        return explain_use(input, has_modulefile, error);
    return node_add_note(
        &input->root,
        "its Python now uses the sidecar store; start other programs with 'fatpatch run'", error);
}

bool store_entry_is_of_input(const struct input *input, const struct entry_file *entry) {
    const char *own = input->root.location;
    if (!entry->source)
        return entry->is_damaged;
    FOR_EACH (environment, &input->environments) {
        if (path_beneath(*environment, entry->source))
            return false;
    }
    if (tree_excludes(input->tree, entry->source))
        return false;
    bool is_whole = input->sidecar->is_of_root && path_equal(own, input->sidecar->root);
    return is_whole || path_equal(own, entry->source) || path_beneath(own, entry->source);
}

static bool is_unused(const struct input *input, const struct entry_file *entry) {
    if (entry->users || entry->is_unwanted || !store_entry_is_of_input(input, entry))
        return false;
    /* Whether it serves a file that this user may not read is not known. */
    return !entry->source || file_info(entry->source).kind != FILE_REGULAR ||
           file_may_be_read(entry->source);
}

static bool drop_unused(struct input *input, struct error *error) {
    bool is_real = !tree_has_flag(input->tree, FATBIN_DRY_RUN);
    size_t count = 0;
    FOR_EACH (entry, &input->sidecar->files) {
        if (!is_unused(input, entry))
            continue;
        count++;
        entry->is_unwanted = is_real;
    }
    input->sidecar->is_tidied = is_real;
    if (!count)
        return true;
    input->changes_sidecar = true;
    const char *were = count == 1 ? "was" : "were";
    const char *note =
        pool_format(&input->pool, error, "%zu %s %s dropped from the sidecar store", count,
                    count == 1 ? "entry" : "entries", is_real ? were : "would be");
    return node_add_note(&input->root, note, error);
}

static bool finish_images(struct input *input, struct error *error) {
    FOR_EACH_NODE (node, &input->root) {
        FOR_EACH (store, &node->image.stores) {
            if (node->image.changes_stores && !image_store_finish(node, *store, error))
                return FAIL_IN_NODE(error, node);
        }
    }
    return true;
}

static bool is_served_from_disk(const struct gpu_file *file) {
    const struct matches *matches = &file->task->matches;
    if (!matches->sidecar || matches->sidecar->is_in_image)
        return false;
    return matches_any(matches) || file->task->is_stored;
}

/* Sets *is_needed if the input's own store serves the file. */
static bool write_for_file(struct gpu_file *file, bool *is_needed, struct session *session,
                           struct error *error) {
    if (!file->uses_store)
        return true;
    if (gpu_file_gains(file, ROUTE_STORE) && !write_entry(file, session, error))
        return false;
    *is_needed |= is_served_from_disk(file);
    return !session_writes_for_real(session) || stamp(file, error);
}

bool store_write(struct input *input, struct session *session, struct error *error) {
    const struct sidecar *sidecar = input->sidecar;
    bool is_real = session_writes_for_real(session);
    /* Any add-arch replaces an outdated library, where it may. */
    bool is_needed = sidecar && sidecar->may_be_written && activation_needs_renewal(sidecar);
    input->changes_sidecar |= is_needed;
    FOR_EACH (node, &input->binaries) {
        for (struct gpu_file *file = gpu_file_of(*node); file; file = file->original) {
            if (!write_for_file(file, &is_needed, session, error))
                return false;
        }
    }
    if (is_real && !finish_images(input, error))
        return false;
    if (is_real && is_needed && !activate(input, error))
        return false;
    if (!sidecar || session->tree.options.shard_count ||
        !policy_uses_store(&session->policy, sidecar))
        return true;
    return drop_unused(input, error);
}

bool store_undo(struct input *input, struct session *session, struct error *error) {
    (void)session;
    if (!finish_images(input, error))
        return false;
    if (!input->sidecar)
        return true;
    if (input->sidecar->is_of_root && !installation_check_frozen(input, error))
        return false;
    return drop_unused(input, error);
}

static bool close_store(struct sidecar *sidecar, bool is_finished, struct error *error) {
    bool is_empty;
    FOR_EACH (entry, &sidecar->files)
        entry->is_unwanted &= is_finished;
    if (!sidecar_close(sidecar, &is_empty, error))
        return false;
    return !is_finished || !is_empty || !sidecar->is_tidied || activation_remove(sidecar, error);
}

bool store_close_all(struct session *session, bool is_finished, struct error *error) {
    struct error later;
    FOR_EACH (sidecar, &session->sidecars)
        is_finished &= close_store(*sidecar, is_finished, is_finished ? error : &later);
    return is_finished;
}
