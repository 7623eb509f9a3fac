#include "formats/records/installation.h"

#include "base/path.h"
#include "formats/records/archive_records.h"
#include "formats/records/conda_record.h"
#include "formats/records/python_record.h"
#include "tree/publish.h"

#include <stdio.h>

struct update {
    struct input *input;
    struct pool pool;
    const char *environment; /* Its root; may be NULL. */
    string_list python_records;
    struct recorded_files files;
};

const char *const environment_markers[] = {"conda-meta", "pyvenv.cfg", NULL};

bool installation_is_in(const struct file_system *system, const char *directory) {
    for (const char *const *marker = environment_markers; *marker; marker++) {
        char path[FILENAME_MAX + 4096];
        snprintf(path, sizeof path, "%s%s%s", directory, *directory ? "/" : "", *marker);
        if (system->info(system, path, true).kind != FILE_MISSING)
            return true;
    }
    return false;
}

bool installation_is_environment(const char *directory) {
    return installation_is_in(&disk, directory);
}

static bool add_records_in(struct pool *pool, struct listed *listed, const char *directory,
                           string_list *records, struct error *error) {
    string_list *found = table_get_text(&listed->records, directory);
    if (!found &&
        !((found = POOL_NEW(&listed->pool, string_list, 1, error)) &&
          path_expand(&listed->pool, directory, "*.dist-info/RECORD", found, error) &&
          table_put_text(&listed->pool, &listed->records,
                         pool_copy(&listed->pool, bytes_of_text(directory), error), found, error)))
        return false;
    FOR_EACH (path, found) {
        if (!VECTOR_PUSH(pool, error, records, *path))
            return false;
    }
    return true;
}

/* Goes up from the input. `records` may be NULL; it takes those on the way, as pip --target and
 * --user leave them. */
static bool find_environment(struct pool *pool, const struct node *root, const char **environment,
                             string_list *records, struct error *error) {
    *environment = NULL;
    for (const char *path = root->location;;) {
        bool is_environment = installation_is_environment(path);
        const char *parent = path_parent(pool, path, error);
        if (!parent)
            return false;
        if (is_environment)
            *environment = path;
        if (is_environment || strcmp(parent, path) == 0)
            return true;
        if (records && !add_records_in(pool, root->input->tree->listed, parent, records, error))
            return false;
        path = parent;
    }
}

/* Sets NULL unless the environment is frozen against this run. */
static bool find_frozen_marker(struct pool *pool, const struct tree *tree, const char *environment,
                               const char **marker, struct error *error) {
    *marker = NULL;
    if (!environment || tree_has_flag(tree, FATBIN_OVERRIDE_FROZEN))
        return true;
    const char *path = path_join(pool, environment, "conda-meta/frozen", error);
    *marker = path && file_info(path).kind != FILE_MISSING ? path : NULL;
    return path != NULL;
}

bool installation_find_frozen_marker(struct input *input, const char **marker,
                                     struct error *error) {
    const char *environment;
    return find_environment(&input->pool, &input->root, &environment, NULL, error) &&
           find_frozen_marker(&input->pool, input->tree, environment, marker, error);
}

bool installation_check_frozen(struct input *input, struct error *error) {
    const char *marker;
    return installation_find_frozen_marker(input, &marker, error) &&
           (!marker ||
            FAIL_WITH(error, FATBIN_ERROR_USAGE,
                      "write the patched files elsewhere with -o, or give --override-frozen",
                      "the environment is frozen (%s)", marker));
}

static bool list_conda_records(struct pool *pool, const char *root, string_list *records,
                               struct error *error) {
    const char *meta = root ? path_join(pool, root, "conda-meta", error) : NULL;
    return !root || (meta && (file_link_info(meta).kind != FILE_DIRECTORY ||
                              path_expand_strictly(pool, meta, "*.json", records, error)));
}

/* With -o, only those in the input itself are written, and elsewhere. */
static bool find_records(struct update *update, struct error *error) {
    struct pool *pool = &update->pool;
    const struct node *root = &update->input->root;
    string_list around = {0};
    update->environment = root->location;
    if (!update->input->source.output_dir &&
        !find_environment(pool, root, &update->environment, &around, error))
        return false;
    if (update->environment && update->environment != root->location &&
        (!path_expand_strictly(pool, update->environment,
                               "lib*/python*/site-packages/*.dist-info/RECORD", &around, error) ||
         !path_expand_strictly(pool, update->environment, "Lib/site-packages/*.dist-info/RECORD",
                               &around, error)))
        return false;
    FOR_EACH (path, &around) {
        const char *real;
        if (!path_resolve_if_there(pool, *path, &real, error) ||
            (real && (!update->environment || path_beneath(update->environment, real)) &&
             !VECTOR_PUSH(pool, error, &update->python_records, real)))
            return false;
    }
    for (size_t i = 0; node_is_directory(root) && i < root->members.count; i++) {
        if (!VECTOR_PUSH(pool, error, &update->python_records, root->members.items[i].name))
            return false;
    }
    return true;
}

static bool update_record(struct update *update, struct pool *pool, const char *path,
                          struct error *error) {
    struct input *input = update->input;
    const char *layer = input->source.output_dir;
    struct output output = {
        path, file_link_info(path),
        layer ? path_join(&input->pool, layer, path_beneath(input->root.location, path), error)
              : path};
    struct bytes old;
    /* It may have been met under two names. */
    if (output.source_info.kind != FILE_REGULAR || recorded_at(&update->files, path))
        return true;
    if (!output.destination || !file_read(pool, path, &old, error))
        return false;
    struct bytes text = old;
    bool lists_any = false;
    if (!(python_record_has_name(path)
              ? python_record_update(pool, path, &text, &update->files, &lists_any, error)
              : conda_record_update_text(pool, path, &text, &update->files, error)))
        return false;
    bool changes = !bytes_equal(text, old);
    if (changes &&
        !table_put_text(&input->pool, &input->updated_records,
                        pool_copy(&input->pool, bytes_of_text(path), error), input, error))
        return false;
    /* conda-meta lists the RECORD too, which a killed run or one beside us may have changed. */
    struct recorded_file record = {.unread = changes ? output.destination : path,
                                   .may_keep_size = true};
    struct barrier barrier = {0};
    if (changes && layer &&
        (!output_add_barriers(output.destination, path, &barrier, input->tree, error) ||
         !output_reserve(output.destination, barrier, input->tree, error)))
        return false;
    if (changes && !output_write_bytes(&output, text, input->tree, error))
        return false;
    if (changes && layer &&
        !VECTOR_PUSH(&input->pool, error, &input->layer_records, output.destination))
        return false;
    return !lists_any || recorded_add(&update->files, path, record, error);
}

/* Runs on other files of the same package wait for each other. A record that cannot be parsed is no
 * use to its installer either, and must not stop the rest. */
static bool update_each(struct update *update, const string_list *paths, struct error *error) {
    bool updated = true;
    for (size_t i = 0; updated && i < paths->count; i++) {
        struct pool pool = {0};
        const char *directory = path_parent(&pool, paths->items[i], error);
        if (!directory)
            return false;
        intptr_t lock = directory_lock(directory);
        updated = update_record(update, &pool, paths->items[i], error) ||
                  (error->status == FATBIN_ERROR_DAMAGED &&
                   node_add_note(&update->input->root, error_message(error).text, error));
        directory_unlock(lock);
        pool_free(&pool);
    }
    return updated;
}

static bool bears_our_mark(struct node *node) {
    bool bears = false;
    FOR_EACH_NODE (each, node)
        bears |= each->is_patched;
    return bears;
}

/* A record names a link that leads out of the tree, and not its target. */
static const char *recorded_path(struct pool *pool, const struct node *node, struct error *error) {
    return node->parent ? path_join(pool, node->parent->location, node->name, error)
                        : node->location;
}

static bool list_patched(struct update *update, const node_list *files, bool ahead,
                         struct error *error) {
    bool is_layer = update->input->source.output_dir != NULL;
    FOR_EACH (each, files) {
        struct node *node = *each;
        bool is_known = ahead ? node->changes && node->binary : node->action == FATBIN_WRITTEN;
        bool is_patched = !ahead && (is_layer ? file_info(node->output).kind == FILE_REGULAR
                                              : bears_our_mark(node));
        struct recorded_file file = {node->result_digest, node->result_size,
                                     .unread = is_known ? NULL : node->output};
        if ((is_known || is_patched) &&
            !recorded_add(&update->files, recorded_path(&update->pool, node, error), file, error))
            return false;
    }
    return true;
}

static bool update_all(struct update *update, struct error *error) {
    const char *frozen = NULL;
    string_list conda_records = {0};
    if (!find_records(update, error))
        return false;
    if (!update->input->source.output_dir &&
        !find_frozen_marker(&update->pool, update->input->tree, update->environment, &frozen,
                            error))
        return false;
    if (frozen)
        return true;
    return update_each(update, &update->python_records, error) &&
           list_conda_records(&update->pool, update->environment, &conda_records, error) &&
           update_each(update, &conda_records, error);
}

bool installation_update(struct input *input, const node_list *files, bool ahead,
                         struct error *error) {
    struct update update = {input, .files = {&update.pool, .are_on_disk = true}};
    if (input->source.output_dir && (ahead || !node_is_directory(&input->root)))
        return true;
    bool updated = list_patched(&update, files, ahead, error) &&
                   (!update.files.by_path.count || update_all(&update, error));
    pool_free(&update.pool);
    return updated;
}

bool installation_add_note(struct input *input, struct error *error) {
    size_t count = input->updated_records.count;
    return !count ||
           node_add_note(&input->root,
                         pool_format(&input->pool, error, "%zu package record%s brought up to date",
                                     count, count == 1 ? " was" : "s were"),
                         error);
}

bool installation_audit(struct node *node, string_list *faults, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct recorded_files files = {pool, .are_on_disk = true};
    string_list records = {0};
    FOR_EACH (child, &node->children) {
        struct recorded_file file = {.size = (*child)->size};
        if (!(*child)->excluded &&
            (!file_digest((*child)->location, &file.digest, error) ||
             !recorded_add(&files, recorded_path(pool, *child, error), file, error)))
            return false;
    }
    bool audited = list_conda_records(pool, node->location, &records, error);
    FOR_EACH (member, &node->members)
        audited = audited && VECTOR_PUSH(pool, error, &records, member->name);
    FOR_EACH (path, &records) {
        struct pool scratch = {0};
        struct bytes text;
        audited =
            audited && file_read(&scratch, *path, &text, error) &&
            record_audit(*path, path_beneath(node->location, *path), text, &files, faults, error);
        pool_free(&scratch);
    }
    return audited;
}
