#include "deliver/destination.h"

#include "base/path.h"
#include "base/text.h"
#include "deliver/changes.h"
#include "deliver/earlier.h"
#include "formats/formats.h"
#include "formats/packages.h"
#include "tree/publish.h"

static bool fail_on_own_output(struct error *error) {
    return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another place, or leave -o out",
                     "-o names the input itself");
}

/* The source's own tree may hold the -o directory, which is then not walked. */
static bool is_other_input(const struct session *session, const char *path, const char *source) {
    for (size_t length = strlen(path); length; length--) {
        struct bytes around = bytes_of(path, length);
        bool holds_source = bytes_start_with(bytes_of_text(source), around) &&
                            (!source[length] || source[length] == '/');
        if ((!path[length] || path[length] == '/') && table_get(&session->tree.named, around) &&
            !holds_source)
            return true;
    }
    return false;
}

/* What lies there is left as it is unless this run would write there. */
static bool claim(struct node *node, const char *path, bool would_write, struct session *session,
                  struct error *error) {
    const char *existing;
    if (table_get_text(&session->outputs, path))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "patch them into different directories",
                         "%s is already the output of another input", path);
    if (!path_resolve_if_there(&node->input->pool, path, &existing, error))
        return false;
    if (existing && path_equal(existing, node->location))
        return format_is_package(node->format)
                   ? FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o or --build-tag",
                               "its output would replace the original package %s", path)
                   : fail_on_own_output(error);
    struct barrier barrier = {0};
    if (!output_add_barriers(path, node->location, &barrier, &session->tree, error) ||
        !output_reserve(path, barrier, &session->tree, error))
        return false;
    bool is_input = existing && is_other_input(session, existing, node->location);
    /* A layer cannot keep the records of a file that has since moved out of its environment. */
    bool is_outside = node->obstacle.present && node->obstacle.reason == FATBIN_REASON_OUTSIDE;
    bool is_ours = !is_outside && table_get_text(&node->input->layer_files, path);
    if ((would_write || is_ours) && !earlier_take_over(node, path, error) && !is_input &&
        (would_write || error->status != FATBIN_ERROR_USAGE))
        return false;
    if (is_input && would_write &&
        !(session_has_flag(session, FATBIN_SKIP_EXISTING) && node->has_current_output))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o",
                         "its output would replace the input %s", existing);
    return table_put_text(&session->pool, &session->outputs,
                          pool_copy(&session->pool, bytes_of_text(path), error), session, error);
}

static bool has_package_ending(const struct node *node, const char *path) {
    return node->format == &wheel_format
               ? text_ends_with(path, ".whl")
               : text_ends_with(path, ".conda") || text_ends_with(path, ".tar.bz2");
}

static bool output_is_directory(const struct node *node, const struct session *session) {
    const struct source *source = &node->input->source;
    return node->parent || source->parent || session->paths.count > 1 ||
           (format_is_package(node->format) && !has_package_ending(node, source->output_dir)) ||
           path_ends_in_separator(source->output_dir) ||
           file_info(source->output_dir).kind == FILE_DIRECTORY;
}

static const char *path_under_output(struct node *node, const struct session *session,
                                     struct error *error) {
    const struct source *source = &node->input->source;
    return output_is_directory(node, session)
               ? path_join(&node->input->pool, source->output_dir,
                           node->parent ? node->name : path_name(source->path), error)
               : source->output_dir;
}

const char *destination_name_package(struct node *package, const char *path, struct error *error) {
    return path && (package->format == &wheel_format ? wheel_take_name : conda_take_name)(
                       package, path_name(path), error)
               ? path
               : NULL;
}

static bool choose_for_file(struct node *node, struct session *session, struct error *error) {
    struct input *input = node->input;
    const char *directory = input->source.output_dir;
    bool is_new_package = format_is_package(node->format) && !node->parent;
    if (!directory && !is_new_package) {
        node->output = node->location;
        return true;
    }
    const char *copy = directory ? path_under_output(node, session, error) : NULL;
    if (directory ? !copy : !(directory = path_parent(&input->pool, input->source.path, error)))
        return false;
    node->output = !is_new_package ? copy
                   : copy && !output_is_directory(node, session)
                       ? destination_name_package(node, copy, error)
                       : node->format->choose_output(node, directory, error);
    if (session_has_flag(session, FATBIN_COPY_UNCHANGED) && copy &&
        !(is_new_package && file_is_same(file_info(copy), node->info)) &&
        !(node->parent && (node->action == FATBIN_EXCLUDED || node_obstacle(node))))
        node->copy_output = copy;
    bool changes = changes_mark(node);
    bool is_copied_elsewhere =
        node->copy_output && node->output && strcmp(node->copy_output, node->output) != 0;
    return node->output &&
           claim(node, node->output, changes || (node->copy_output && !is_copied_elsewhere),
                 session, error) &&
           (!is_copied_elsewhere || claim(node, node->copy_output, !changes, session, error));
}

bool destination_choose(struct input *input, struct session *session, struct error *error) {
    struct node *root = &input->root;
    const char *directory = input->source.output_dir;
    if (node_is_directory(root) && directory && file_is_same(file_info(directory), root->info))
        return fail_on_own_output(error);
    node_list files = input_files(&root);
    FOR_EACH (file, &files) {
        if (!choose_for_file(*file, session, error))
            return FAIL_IN_NODE(error, *file);
    }
    input->output = !node_is_directory(root) ? root->output
                    : directory              ? directory
                                             : root->location;
    changes_mark(root);
    return true;
}
