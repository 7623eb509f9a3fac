#include "package/audit.h"
#include "package/installed/installation.h"

struct tree_audit {
    struct audit audit;
    const char *root;
    bool *is_condas; /* For each file. */
};

static bool audit_conda_record(struct tree_audit *tree, struct pool *pool, const char *path,
                               struct error *error) {
    struct bytes text;
    json_t *document =
        file_read(pool, path, &text, error) ? json_parse_object(text, path, error) : NULL;
    json_t *entries = json_object_get(json_object_get(document, "paths_data"), "paths");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const struct changed_file *file = audit_find(&tree->audit, json_text_of(entry, "_path"));
        if (!file)
            continue;
        tree->is_condas[file - tree->audit.files.items] = true;
        audit_conda_entry(&tree->audit, entry, "sha256_in_prefix", file);
    }
    json_decref(document);
    return document != NULL;
}

/* conda's builders edit libraries after RECORD is written, so only conda's own hash counts there.
 */
static bool audit_python_record(struct tree_audit *tree, struct pool *pool, const char *path,
                                struct error *error) {
    struct bytes text;
    record_row_list rows = {0};
    if (!file_read(pool, path, &text, error) || !python_record_parse(pool, text, &rows, error))
        return false;
    FOR_EACH (row, &rows) {
        const char *name = python_record_resolve(pool, path_beneath(tree->root, path), row, error);
        const struct changed_file *file = audit_find(&tree->audit, name);
        if (!name)
            return false;
        if (file && !tree->is_condas[file - tree->audit.files.items])
            audit_python_row(&tree->audit, row, file);
    }
    return true;
}

static bool audit_each(struct tree_audit *tree, const string_list *paths,
                       bool (*act)(struct tree_audit *, struct pool *, const char *,
                                   struct error *),
                       struct error *error) {
    FOR_EACH (path, paths) {
        struct pool pool = {0};
        bool is_read = act(tree, &pool, *path, error);
        pool_free(&pool);
        if (!is_read && error->status != FATBIN_ERROR_DAMAGED)
            return false;
        if (!is_read)
            audit_fault(&tree->audit, path_beneath(tree->root, *path), "cannot be parsed");
    }
    return !tree->audit.failed;
}

bool installation_audit(struct input *input, string_list *faults, struct error *error) {
    const struct installation *installation = input->state;
    struct tree_audit tree = {
        {&input->pool, error, faults, .failed = false}, input->real_path, NULL};
    FOR_EACH (unit, &input->units) {
        struct changed_file file = {.path = (*unit)->name, .size = (*unit)->subject->size};
        if ((*unit)->excluded)
            continue;
        if (!file_digest((*unit)->location, &file.digest, error))
            return false;
        audit_add_file(&tree.audit, file);
    }
    audit_sort(&tree.audit);
    string_list conda_records = {0};
    tree.is_condas = POOL_NEW(&input->pool, bool, tree.audit.files.count, error);
    return tree.is_condas &&
           path_expand_strictly(&input->pool, tree.root, "conda-meta/*.json", &conda_records,
                                error) &&
           audit_each(&tree, &conda_records, audit_conda_record, error) &&
           audit_each(&tree, &installation->python_records, audit_python_record, error);
}
