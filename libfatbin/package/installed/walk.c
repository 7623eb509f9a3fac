#include "base/monitor.h"
#include "base/path.h"
#include "base/scratch.h"
#include "package/installed/directory.h"
#include "package/installed/glance.h"
#include "package/kinds.h"
#include "package/output.h"
#include "package/python_record.h"

/* Most directories are too small to be worth threads, so several are listed at once. */
enum {
    ENTRIES_PER_BATCH = 4096
};

struct walk {
    struct input *input;
    struct run *run;
    string_list *python_records;
    bool in_environment;
    struct file_info output_info;
    string_list directories; /* Real paths, in the order of their visit. */
    size_t listed_count;
};

static const char *relative_path(const struct walk *walk, const char *path) {
    return path_beneath(walk->input->real_path, path);
}

/* The same place under another root; NULL stays NULL. */
static bool rebase(struct walk *walk, const char *root, const char *path, const char **rebased,
                   struct error *error) {
    *rebased = root ? path_join(&walk->input->pool, root, relative_path(walk, path), error) : NULL;
    return !root || *rebased;
}

static struct input *add_input(struct walk *walk, const char *path, bool is_directory,
                               struct error *error) {
    const char *shown;
    const char *output;
    if (!rebase(walk, walk->input->path, path, &shown, error) ||
        !rebase(walk, walk->input->output_dir, path, &output, error) ||
        (output && !is_directory && !(output = path_parent(&walk->input->pool, output, error))))
        return NULL;
    struct input *found = input_add(walk->run, shown, output, error);
    if (found)
        found->excluded = walk->input->excluded;
    return found;
}

static bool note(struct walk *walk, const char *what, const char *path, struct error *error) {
    return input_add_note(
        walk->input,
        pool_format(&walk->input->pool, error, "%s: %s", relative_path(walk, path), what), error);
}

/* A file fails on its own, and the rest of the tree goes on. */
static bool add_failure(struct walk *walk, const char *path, const struct error *fault,
                        struct error *error) {
    if (fault->status == FATBIN_ERROR_CANCELLED) {
        *error = *fault;
        return false;
    }
    struct input *failed = add_input(walk, path, false, error);
    if (failed)
        input_fail(failed, fault);
    return failed != NULL;
}

static bool add_binary(struct walk *walk, const char *path, struct mapping content,
                       struct error *error) {
    struct input *input = walk->input;
    struct unit unit = {.location = pool_copy(&input->pool, bytes_of_text(path), error)};
    if (!unit.location || !rebase(walk, input->output_dir, path, &unit.output, error)) {
        file_unmap(&content);
        return false;
    }
    unit.name = relative_path(walk, unit.location);
    unit.output = unit.output ? unit.output : unit.location;
    unit.excluded = input->excluded || run_excludes(walk->run, path);
    struct error fault;
    return input_add_unit(input, unit, content, walk->run, &fault) ||
           add_failure(walk, path, &fault, error);
}

static bool is_named_input(const struct walk *walk, struct file_info info) {
    for (size_t i = 0; i < walk->run->named_input_count; i++) {
        if (file_is_same(walk->run->inputs.items[i]->info, info))
            return true;
    }
    return false;
}

/* For what may be GPU code, but is not examined. */
static bool note_gap(struct walk *walk, const char *what, const char *path, struct error *error) {
    walk->input->incomplete = true;
    return note(walk, what, path, error);
}

static bool visit_file(struct walk *walk, const struct tree_entry *entry, struct error *error) {
    const char *path = entry->path;
    struct pool *pool = &walk->input->pool;
    if (python_record_has_name(path)) {
        const char *name = pool_copy(pool, bytes_of_text(path), error);
        return name && VECTOR_PUSH(pool, error, walk->python_records, name);
    }
    if (entry->is_ordinary)
        return true;
    struct mapping content;
    struct error fault;
    if (!file_map(path, &content, &fault))
        return file_may_be_read(path) && !run_excludes(walk->run, path)
                   ? add_failure(walk, path, &fault, error)
                   : note_gap(walk, "could not be read, so it was not examined", path, error);
    if (input_may_hold_modules(content.bytes))
        return add_binary(walk, path, content, error);
    bool is_package = !walk->in_environment && kind_may_be_package(content.bytes);
    file_unmap(&content);
    return !is_package || add_input(walk, path, false, error);
}

/* No link is followed: a target inside the tree is met under its own name. */
static bool visit_link(struct walk *walk, struct pool *pool, const char *path,
                       struct error *error) {
    struct error ignored;
    struct mapping content;
    const char *target = path_resolve(pool, path, &ignored);
    if (!target || relative_path(walk, target) || !file_map(target, &content, &ignored))
        return true;
    bool holds_modules = input_may_hold_modules(content.bytes);
    file_unmap(&content);
    return !holds_modules ||
           note_gap(walk, "a link to GPU code outside this tree, which was left alone", path,
                    error);
}

static bool visit_directory(struct walk *walk, const char *path, struct file_info info,
                            struct error *error) {
    bool is_environment;
    if (!kind_is_environment(path, &is_environment, error))
        return false;
    if (file_is_same(info, walk->output_info) || is_named_input(walk, info))
        return true;
    if (is_environment)
        return walk->in_environment
                   ? note(walk, "another environment, which was left alone", path, error)
                   : add_input(walk, path, true, error) != NULL;
    /* A base environment's package cache, which other environments are linked to. */
    if (walk->in_environment && path_equal(relative_path(walk, path), "pkgs"))
        return true;
    const char *kept = pool_copy(&walk->input->pool, bytes_of_text(path), error);
    return kept && VECTOR_PUSH(&walk->input->pool, error, &walk->directories, kept);
}

static bool list_entries(struct walk *walk, struct pool *pool, const char *directory,
                         tree_entry_list *entries, struct error *error) {
    string_list paths = {0};
    if (!directory_list(pool, directory, &paths, error))
        return directory != walk->input->real_path && !file_may_be_read(directory) &&
               note_gap(walk, "could not be read, so it was not examined", directory, error);
    FOR_EACH (path, &paths) {
        if (!scratch_is_temporary_name(path_name(*path)) &&
            !VECTOR_PUSH(pool, error, entries, (struct tree_entry){.path = *path}))
            return false;
    }
    return true;
}

static bool visit_batch(struct walk *walk, struct pool *pool, struct error *error) {
    tree_entry_list entries = {0};
    while (entries.count < ENTRIES_PER_BATCH && walk->listed_count < walk->directories.count) {
        if (!list_entries(walk, pool, walk->directories.items[walk->listed_count++], &entries,
                          error))
            return false;
    }
    if (!glance_at(&entries, walk->run, error))
        return false;
    FOR_EACH (entry, &entries) {
        enum file_kind kind = entry->info.kind;
        bool visited = kind == FILE_REGULAR ? visit_file(walk, entry, error)
                       : kind == FILE_DIRECTORY
                           ? visit_directory(walk, entry->path, entry->info, error)
                       : kind == FILE_LINK ? visit_link(walk, pool, entry->path, error)
                                           : true;
        if (!visited || !monitor_continue(walk->run->monitor, error))
            return false;
    }
    return true;
}

bool directory_walk(struct input *input, struct run *run, string_list *python_records,
                    struct error *error) {
    struct walk walk = {input, run, python_records,
                        .in_environment = input->kind == &environment_kind};
    if (input->output_dir)
        walk.output_info = file_info(input->output_dir);
    bool walked = VECTOR_PUSH(&input->pool, error, &walk.directories, input->real_path);
    while (walked && walk.listed_count < walk.directories.count) {
        struct pool pool = {0};
        walked = visit_batch(&walk, &pool, error);
        pool_free(&pool);
    }
    return walked;
}
