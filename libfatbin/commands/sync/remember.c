#include "commands/sync/remember.h"

#include "base/path.h"
#include "base/text.h"
#include "commands/sync/fingerprint.h"
#include "decide/requests.h"
#include "deliver/hooks.h"
#include "formats/formats.h"
#include "formats/records/conda_record.h"
#include "formats/records/installation.h"
#include "formats/records/python_record.h"
#include "tree/publish.h"

#include <inttypes.h>
#include <stdlib.h>

struct memory {
    struct requests requests;
    string_list listed; /* The layer's files that are still as we wrote them. */
    struct fingerprint before;
};

/* NULL unless the input is an environment. */
static struct memory *memory_of(const struct input *input) {
    return input->state;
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
    if (!real || !path_beneath(layer, real))
        return true;
    if (file_link_info(path).kind != FILE_REGULAR || file_info(path).size != size)
        return true;
    return table_put_text(&input->pool, &input->layer_files, path, input, error) &&
           VECTOR_PUSH(&input->pool, error, &memory_of(input)->listed, path);
}

/* A store that is named is for a tree that is to stay as it is. */
bool remember_begin(struct input *input, struct session *session, struct error *error) {
    const char *root = input->root.location;
    const char *output = input->source.output_dir;
    const char *layer = NULL;
    if (session->tree.options.sidecar_dir || !installation_is_environment(root))
        return true;
    struct memory *memory = POOL_NEW(&input->pool, struct memory, 1, error);
    if (!memory || !requests_read(&input->pool, output ? output : root, &memory->requests, error) ||
        (output && !path_resolve_if_there(&input->pool, output, &layer, error)))
        return false;
    struct requests *requests = &memory->requests;
    if (output && requests->is_there && !(requests->source && path_equal(requests->source, root))) {
        if (!requests->source || file_info(requests->source).kind != FILE_MISSING)
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o",
                             "%s says that the output belongs to another environment",
                             requests->path);
    }
    input->state = memory;
    requests->source = output ? root : NULL;
    if (!output && session_writes_for_real(session) && session->caches.own)
        memory->before = fingerprint_take(root, session->tree.options.jobs);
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
    return file->output && (file->changes || file->copy_output || file->has_earlier_output);
}

/* The layer's copy of a RECORD differs from the source's only in the rows of the layer's files. */
static bool is_copy_of_record(struct pool *pool, const char *path, const char *source) {
    struct error ignored;
    struct bytes ours;
    struct bytes theirs;
    struct bytes own;
    struct bytes other;
    if (!file_read(pool, path, &ours, &ignored) || !file_read(pool, source, &theirs, &ignored))
        return false;
    while (text_take_word(&ours, "\r\n", &own)) {
        struct bytes name;
        if (!text_take_word(&theirs, "\r\n", &other))
            return false;
        if (bytes_equal(own, other))
            continue;
        struct bytes rest = own;
        if (!text_take_word(&rest, own.data[0] == '"' ? "\"" : ",", &name) ||
            bytes_find(other, 0, name) > 1)
            return false;
        const char *file = pool_format(pool, &ignored, "%.*s../%.*s", (int)(path_name(path) - path),
                                       path, (int)name.size, name.data);
        if (!file || file_info(file).kind != FILE_REGULAR)
            return false;
    }
    return !text_take_word(&theirs, "\r\n", &other);
}

/* A conda record's name holds its package's version and build. */
static bool is_current_record(struct input *input, const char *path) {
    struct pool pool = {0};
    struct error ignored;
    const char *source = pool_format(&pool, &ignored, "%s/%s", input->root.location,
                                     path + strlen(input->source.output_dir));
    bool is = source && file_info(source).kind == FILE_REGULAR &&
              (conda_record_has_name(path) || is_copy_of_record(&pool, path, source));
    pool_free(&pool);
    return is;
}

bool remember_list_stale(struct input *input, string_list *paths, struct error *error) {
    struct table current = {.of_paths = true};
    if (!memory_of(input))
        return true;
    FOR_EACH (file, &input->root.children) {
        if ((*file)->has_earlier_output &&
            !table_put_text(&input->pool, &current, (*file)->output, *file, error))
            return false;
    }
    FOR_EACH (path, &memory_of(input)->listed) {
        bool is_current = is_record(*path) ? is_current_record(input, *path)
                                           : table_get_text(&current, *path) != NULL;
        if (!is_current && !VECTOR_PUSH(&input->pool, error, paths, *path))
            return false;
    }
    return true;
}

static bool remove_from_layer(struct input *input, const char *path, struct error *error) {
    if (!file_delete(path, error))
        return false;
    while ((path = path_parent(&input->pool, path, error)) &&
           strlen(path) > strlen(input->source.output_dir))
        directory_remove_if_empty(path);
    return path != NULL;
}

bool remember_drop_stale(struct input *input, struct session *session, struct error *error) {
    string_list stale = {0};
    if (!remember_list_stale(input, &stale, error))
        return false;
    FOR_EACH (path, &stale) {
        if (session_writes_for_real(session) && !remove_from_layer(input, *path, error))
            return false;
    }
    return !stale.count ||
           node_add_note(&input->root,
                         pool_format(&input->pool, error,
                                     "of the layer's files, %zu had originals that have changed or "
                                     "gone, and %s dropped",
                                     stale.count,
                                     session_writes_for_real(session) ? "were" : "would be"),
                         error);
}

static bool list_layer(struct input *input, struct error *error) {
    struct memory *memory = memory_of(input);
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
                 VECTOR_PUSH(&input->pool, error, &memory->requests.files, line);
    }
    FOR_EACH (path, &memory->listed)
        listed =
            listed && (table_get_text(&present, *path) || remove_from_layer(input, *path, error));
    return listed;
}

static bool has_faulty_cubin(const struct decision *decision) {
    const struct job *job = decision->job;
    return job && job->ptxas && decision_is_delivered(decision)
               ? ptxas_fault(job->ptxas->version, job->target)
               : ptxas_fault(decision->made_with, decision->ours);
}

/* Whether status would find nothing. */
static bool is_as_asked_for(const struct input *input, const struct session *session) {
    size_t gpu_count = 0;
    FOR_EACH (request, &memory_of(input)->requests.list) {
        gpu_count += request->gpus.count;
        if (request->gpus.count && !request_is_met_by(request, &session->tree.options))
            return false;
    }
    FOR_EACH (node, &input->binaries) {
        struct decisions cursor = {.file = gpu_file_of(*node)};
        for (struct decision decision; decisions_next(&cursor, &decision);) {
            if (decision_is_hopeless(&decision) || has_faulty_cubin(&decision) ||
                (decision.route && decision_is_left(&decision)))
                return false;
        }
    }
    return gpu_count == session->tree.targets.count && !input->unexamined.count &&
           !input->found.count;
}

/* Only if nothing but this run has changed the environment since it was read. */
static void remember_if_whole(struct input *input, struct session *session) {
    const struct memory *memory = memory_of(input);
    if (!memory->before.is_whole || !is_as_asked_for(input, session))
        return;
    struct fingerprint now = fingerprint_take(input->root.location, session->tree.options.jobs);
    uint64_t expected = memory->before.of_packages;
    FOR_EACH (each, &input->root.children) {
        const struct node *file = *each;
        if (file->action == FATBIN_WRITTEN)
            expected += fingerprint_of_file(file->location, file_info(file->location)) -
                        fingerprint_of_file(file->location, file->info);
    }
    if (now.of_packages == expected)
        fingerprint_remember(session, input->root.location, now);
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

/* Another run may have added its request since this one began. */
static bool read_again(struct input *input, struct requests *requests, struct error *error) {
    const char *source = requests->source;
    struct barrier barrier = {0};
    if (source && !output_add_barriers(requests->path, source, &barrier, input->tree, error))
        return false;
    if (!output_reserve(requests->path, barrier, input->tree, error) ||
        !requests_read(&input->pool, source ? input->source.output_dir : input->root.location,
                       requests, error))
        return false;
    requests->source = source;
    requests->files.count = 0;
    return true;
}

bool remember_request(struct input *input, struct session *session, struct error *error) {
    struct requests *requests = memory_of(input) ? &memory_of(input)->requests : NULL;
    if (!requests || !session_writes_for_real(session) || input->root.excluded)
        return true;
    bool is_writable;
    if (!find_if_writable(input, &is_writable, error))
        return false;
    if (!is_writable)
        return true;
    if (!read_again(input, requests, error))
        return false;
    if ((requests->source && !list_layer(input, error)) ||
        !requests_add(&input->pool, requests, &session->tree.targets, &session->tree.options,
                      policy_driver(&session->policy, input_is_in_place(input)), error) ||
        !requests_write(&input->pool, requests, &session->tree, error))
        return false;
    remember_if_whole(input, session);
    return true;
}

bool remember_nothing(struct input *input, struct session *session, struct error *error) {
    if (input->root.format != &environment_format || input->source.output_dir ||
        !session_writes_for_real(session))
        return true;
    bool is_writable;
    const char *path = path_join(&input->pool, input->root.location, REQUESTS_NAME, error);
    if (!path || !find_if_writable(input, &is_writable, error))
        return false;
    if (!is_writable)
        return true;
    bool had_hooks;
    if (!hooks_remove(input, &had_hooks, error) || !file_delete(path, error))
        return false;
    if (had_hooks && input->action == FATBIN_UNCHANGED)
        input->action = FATBIN_WRITTEN;
    return !had_hooks || node_add_note(&input->root, "what fix had set up was removed", error);
}
