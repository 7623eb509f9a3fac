#include "commands/upkeep/upkeep.h"

#include "base/path.h"
#include "base/text.h"
#include "commands/upkeep/fingerprint.h"
#include "commands/upkeep/requests.h"
#include "engine/task.h"
#include "formats/formats.h"
#include "formats/records/conda_record.h"
#include "formats/records/installation.h"
#include "formats/records/python_record.h"

#include <inttypes.h>
#include <stdlib.h>

struct upkeep {
    struct requests requests;
    string_list listed; /* The layer's files that are still as we wrote them. */
    struct fingerprint before;
};

static bool is_real(const struct run *run) {
    return !run_has_flag(run, FATBIN_DRY_RUN) && !run->tree.options.shard_count;
}

/* Only what lies in the layer, and has the size that we gave it, is ever replaced or removed. */
static bool take_listed(struct input *input, const char *layer, const char *line,
                        struct error *error) {
    char *name;
    uint64_t size = strtoull(line, &name, 10);
    const char *path =
        path_join(&input->pool, input->source.output_dir, name + (*name == ' '), error);
    const char *real = NULL;
    if (!path || !path_resolve_if_there(&input->pool, path, &real, error))
        return false;
    return !real || !path_beneath(layer, real) || file_link_info(path).kind != FILE_REGULAR ||
           file_info(path).size != size ||
           (table_put_text(&input->pool, &input->layer_files, path, input, error) &&
            VECTOR_PUSH(&input->pool, error, &input->upkeep->listed, path));
}

/* A store that is named is for a tree that is to stay as it is. */
bool upkeep_begin(struct input *input, struct run *run, struct error *error) {
    const char *root = input->root.location;
    const char *output = input->source.output_dir;
    const char *layer = NULL;
    if (run->tree.options.sidecar_dir || !installation_is_environment(root))
        return true;
    struct upkeep *upkeep = POOL_NEW(&input->pool, struct upkeep, 1, error);
    if (!upkeep || !requests_read(&input->pool, output ? output : root, &upkeep->requests, error) ||
        (output && !path_resolve_if_there(&input->pool, output, &layer, error)))
        return false;
    struct requests *requests = &upkeep->requests;
    if (output && requests->is_there && !(requests->source && path_equal(requests->source, root))) {
        if (!requests->source || file_info(requests->source).kind != FILE_MISSING)
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o",
                             "%s says that the output belongs to another environment",
                             requests->path);
    }
    input->upkeep = upkeep;
    requests->source = output ? root : NULL;
    if (!output && is_real(run) && run->caches.own)
        upkeep->before = fingerprint_take(root);
    for (size_t i = 0; layer && i < requests->files.count; i++) {
        if (!take_listed(input, layer, requests->files.items[i], error))
            return false;
    }
    requests->files.count = 0;
    return true;
}

static bool is_record(const char *path) {
    return python_record_has_name(path) || conda_record_has_name(path);
}

static bool is_in_layer(const struct node *file) {
    return file->output && (file->changes || file->copy_output || file->has_kindred_output);
}

bool upkeep_list_stale(struct input *input, string_list *paths, struct error *error) {
    struct table current = {.of_paths = true};
    bool listed = true;
    FOR_EACH (file, &input->root.children)
        listed = listed && (!(*file)->has_kindred_output ||
                            table_put_text(&input->pool, &current, (*file)->output, *file, error));
    for (size_t i = 0; listed && input->upkeep && i < input->upkeep->listed.count; i++) {
        const char *path = input->upkeep->listed.items[i];
        listed = is_record(path) || table_get_text(&current, path) ||
                 VECTOR_PUSH(&input->pool, error, paths, path);
    }
    return listed;
}

static bool remove_from_layer(struct input *input, const char *path, struct error *error) {
    if (!file_delete(path, error))
        return false;
    while ((path = path_parent(&input->pool, path, error)) &&
           strlen(path) > strlen(input->source.output_dir))
        directory_remove_if_empty(path);
    return path != NULL;
}

bool upkeep_drop_stale(struct input *input, struct run *run, struct error *error) {
    string_list stale = {0};
    if (!upkeep_list_stale(input, &stale, error))
        return false;
    FOR_EACH (path, &stale) {
        if (is_real(run) && !remove_from_layer(input, *path, error))
            return false;
    }
    return !stale.count ||
           node_add_note(&input->root,
                         pool_format(&input->pool, error,
                                     "of the layer's files, %zu had originals that have changed or "
                                     "gone, and %s dropped",
                                     stale.count, is_real(run) ? "were" : "would be"),
                         error);
}

static bool list_layer(struct input *input, struct error *error) {
    struct upkeep *upkeep = input->upkeep;
    struct table present = {.of_paths = true};
    string_list paths = input->layer_records;
    bool listed = true;
    FOR_EACH (file, &input->root.children)
        listed = listed &&
                 (!is_in_layer(*file) || VECTOR_PUSH(&input->pool, error, &paths, (*file)->output));
    VECTOR_SORT(&paths, compare_strings);
    FOR_EACH (path, &paths) {
        const char *name = *path + strlen(input->source.output_dir);
        const char *line =
            listed ? pool_format(&input->pool, error, "%" PRIu64 " %s", file_info(*path).size,
                                 name + strspn(name, path_separators))
                   : NULL;
        listed = line && table_put_text(&input->pool, &present, *path, input, error) &&
                 VECTOR_PUSH(&input->pool, error, &upkeep->requests.files, line);
    }
    FOR_EACH (path, &upkeep->listed)
        listed =
            listed && (table_get_text(&present, *path) || remove_from_layer(input, *path, error));
    return listed;
}

/* Only if nothing but this run has changed the environment since it was read. */
static void remember_if_whole(struct input *input, const struct run *run) {
    const struct upkeep *upkeep = input->upkeep;
    const struct request *only = upkeep->requests.list.items;
    if (!upkeep->before.is_whole || upkeep->requests.list.count > 1 || input->unexamined.count ||
        input->found.count || only->gpus.count > run->tree.targets.count)
        return;
    struct fingerprint now = fingerprint_take(input->root.location);
    uint64_t expected = upkeep->before.of_packages;
    FOR_EACH (each, &input->root.children) {
        const struct node *file = *each;
        if (file->action == FATBIN_WRITTEN)
            expected += fingerprint_of_file(file->location, file_info(file->location)) -
                        fingerprint_of_file(file->location, file->info);
    }
    if (now.of_packages == expected)
        fingerprint_remember(run, input->root.location, now);
}

static bool find_if_writable(struct input *input, bool *is_writable, struct error *error) {
    const char *output = input->source.output_dir;
    if (output) {
        *is_writable = file_info(output).kind == FILE_DIRECTORY;
        return true;
    }
    const char *frozen;
    if (!installation_find_frozen_marker(input, &frozen, error))
        return false;
    *is_writable = !frozen && directory_may_be_written(input->root.location);
    return true;
}

bool upkeep_remember(struct input *input, struct run *run, struct error *error) {
    struct requests *requests = input->upkeep ? &input->upkeep->requests : NULL;
    if (!requests || !is_real(run) || input->root.excluded)
        return true;
    bool is_writable;
    if (!find_if_writable(input, &is_writable, error))
        return false;
    if (!is_writable)
        return true;
    if ((requests->source && !list_layer(input, error)) ||
        !requests_add(&input->pool, requests, run, task_driver(run, task_is_in_place(input)),
                      error) ||
        !requests_write(&input->pool, requests, &run->tree, error))
        return false;
    remember_if_whole(input, run);
    return true;
}

bool upkeep_forget(struct input *input, struct run *run, struct error *error) {
    if (input->root.format != &environment_format || input->source.output_dir || !is_real(run) ||
        run->tree.options.sidecar_dir)
        return true;
    bool is_writable;
    const char *path = path_join(&input->pool, input->root.location, REQUESTS_NAME, error);
    return path && find_if_writable(input, &is_writable, error) &&
           (!is_writable || file_delete(path, error));
}
