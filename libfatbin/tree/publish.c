#include "tree/publish.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/stream.h"

static struct draft *begin(struct pool *pool, enum draft_use use, const char *destination,
                           const char **directory, struct error *error) {
    *directory = path_parent(pool, destination, error);
    if (!*directory || !directory_create(*directory, error))
        return NULL;

    return draft_create_for(use, *directory, error);
}

bool output_check(const char *destination, uint64_t size, const struct tree *tree,
                  struct error *error) {
    enum file_kind kind = file_info(destination).kind;
    if (kind != FILE_MISSING && kind != FILE_REGULAR)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o", "%s is not a regular file",
                         destination);
    struct pool pool = {0};
    const char *directory;
    while (tree_has_flag(tree, FATBIN_DRY_RUN) &&
           (directory = path_parent(&pool, destination, error)) &&
           file_info(directory).kind == FILE_MISSING && strcmp(directory, destination) != 0)
        destination = directory;
    struct draft *draft = begin(&pool, DRAFT_SCRATCH, destination, &directory, error);
    bool possible = draft && directory_check_space(directory, size, error);
    draft_close(draft);
    pool_free(&pool);
    return possible;
}

bool output_check_new(const char *destination, const char *magic, const char *kind,
                      const struct tree *tree, struct error *error) {
    enum file_kind existing = file_info(destination).kind;
    if (path_ends_in_separator(destination) ||
        (existing != FILE_MISSING && existing != FILE_REGULAR))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "name the file to write",
                         "%s is not a regular file", destination);
    struct mapping old = {0};
    if (existing == FILE_REGULAR && !file_map(destination, &old, error))
        return false;
    bool foreign = old.bytes.size && !bytes_start_with(old.bytes, bytes_of_text(magic));
    file_unmap(&old);
    return foreign ? FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another name, or remove it first",
                               "%s exists and is not %s", destination, kind)
                   : output_check(destination, 0, tree, error);
}

static bool finish(const struct output *output, struct draft *draft, const struct tree *tree,
                   struct error *error) {
    bool waits = tree->syncs_later && file_link_info(output->destination).kind == FILE_MISSING;
    if ((output->source && !draft_imitate(draft, output->source, error)) ||
        (!waits && !draft_sync(draft, error)) || !monitor_continue(tree->monitor, error))
        return false;
    if (output->source && !file_is_unchanged(output->source_info, file_info(output->source)))
        return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again",
                         "something else changed it meanwhile");
    return draft_publish(draft, output->destination, error);
}

bool output_sweep(const char *directory, const struct tree *tree, struct error *error) {
    struct listed *listed = tree->listed;
    if (table_get_text(&listed->swept, directory))
        return true;
    scratch_remove_leftovers(directory);
    return table_put_text(&listed->pool, &listed->swept,
                          pool_copy(&listed->pool, bytes_of_text(directory), error), listed, error);
}

bool output_write(const struct output *output, output_filler fill, void *context,
                  const struct tree *tree, struct error *error) {
    struct pool pool = {0};
    const char *directory;
    struct draft *draft = begin(&pool, output->source ? DRAFT_REPLACEMENT : DRAFT_NEW,
                                output->destination, &directory, error);
    if (draft && !output_sweep(directory, tree, error)) {
        draft_close(draft);
        draft = NULL;
    }
    bool written =
        draft && fill(context, draft, directory, error) && finish(output, draft, tree, error);
    draft_close(draft);
    pool_free(&pool);
    return written;
}

bool output_link(const struct output *output, const char *existing) {
    struct pool pool = {0};
    struct error ignored;
    const char *directory = path_parent(&pool, output->destination, &ignored);
    const char *name = directory ? path_join(&pool, directory,
                                             scratch_name(file_info(existing).inode).text, &ignored)
                                 : NULL;
    bool is_named = name && directory_create(directory, &ignored) && file_link(existing, name);
    bool linked = is_named && file_is_unchanged(output->source_info, file_info(output->source)) &&
                  file_replace(name, output->destination);
    if (is_named)
        file_remove(name);
    pool_free(&pool);
    return linked;
}

struct filling {
    const struct tree *tree;
    struct bytes bytes;
};

static bool fill_with_bytes(void *context, struct draft *draft, const char *directory,
                            struct error *error) {
    (void)directory;
    const struct filling *filling = context;
    return stream_append(draft, filling->bytes, filling->tree->monitor, error);
}

bool output_write_bytes(const struct output *output, struct bytes bytes, const struct tree *tree,
                        struct error *error) {
    return output_write(output, fill_with_bytes, &(struct filling){tree, bytes}, tree, error);
}

struct copying {
    const struct tree *tree;
    const char *source;
};

static bool fill_with_copy(void *context, struct draft *draft, const char *directory,
                           struct error *error) {
    (void)directory;
    const struct copying *copying = context;
    struct mapping file = {0};
    if (draft_clone(draft, copying->source))
        return true;
    bool copied = file_map(copying->source, &file, error) &&
                  stream_append(draft, file.bytes, copying->tree->monitor, error);
    file_unmap(&file);
    return copied;
}

bool output_copy(const struct output *output, const struct tree *tree, struct error *error) {
    return output_write(output, fill_with_copy, &(struct copying){tree, output->source}, tree,
                        error);
}
