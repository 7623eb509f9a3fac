#include "usage/generated.h"

#include "base/path.h"
#include "base/text.h"
#include "tree/format.h"

static bool add_node(struct node *root, const char *path, struct error *error) {
    struct node model = {
        .name = path,
        .location = path,
        .is_on_disk = true,
        .content = blob_of_file(path, error),
        .obstacle = {true, FATBIN_REASON_GENERATED, NULL},
    };
    struct node *kept;
    if (!model.content)
        return false;
    model.info = model.content->mapping.info;
    return walk_child(root, model, &kept, error) || FAIL_IN(error, "%s", path);
}

bool generated_is_walked(const struct node *root, const char *path) {
    const char *inner = path_beneath(root->location, path);
    return inner && !text_starts_with(inner, OWN_DIRECTORY "/");
}

bool generated_add_nodes(struct node *root, const struct usage *usage, struct error *error) {
    struct table names = {0};
    FOR_EACH (path, &usage->generated) {
        /* Records may have a module in common, and the walk has met one that lies in the input. */
        bool is_known =
            table_get_text(&names, path_name(*path)) || generated_is_walked(root, *path);
        if (!table_put_text(&root->input->pool, &names, path_name(*path), root, error))
            return false;
        if (!is_known && !add_node(root, *path, error))
            return false;
    }
    return true;
}

static bool add_note(struct node *root, size_t count, const char *text, struct error *error) {
    return !count ||
           node_add_note(root,
                         pool_format(&root->input->pool, error, "the record has %zu module%s %s",
                                     count, count == 1 ? "" : "s", text),
                         error);
}

bool generated_add_notes(struct node *root, const struct usage *usage, bool is_served,
                         struct error *error) {
    return add_note(root, is_served ? 0 : usage->generated.count,
                    "that the program generated, which only the store of an installed "
                    "environment, or one named with --sidecar-dir, can serve",
                    error) &&
           add_note(root, usage->with_jit_options,
                    "that the driver got with a JIT option that may change the code, which no "
                    "store can serve",
                    error) &&
           add_note(root, usage->linked,
                    "that went to the driver's linker, which no store can serve", error);
}
