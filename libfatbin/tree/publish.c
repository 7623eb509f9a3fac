#include "tree/publish.h"

#include "base/digest.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/stream.h"

struct reservation {
    struct barrier barrier;
    struct file_info found;
};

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

bool output_add_barriers(const char *destination, const char *origin, struct barrier *barrier,
                         const struct tree *tree, struct error *error) {
    struct pool pool = {0};
    const char *directory = path_parent(&pool, destination, error);
    const char *place = directory ? file_find_place(&pool, directory, error) : NULL;
    bool added = place && file_add_barriers(&tree->listed->pool, origin, place, SECRET_CONTENT,
                                            barrier, error);
    pool_free(&pool);
    return added;
}

bool output_reserve(const char *destination, struct barrier barrier, const struct tree *tree,
                    struct error *error) {
    struct listed *listed = tree->listed;
    struct reservation *reservation = POOL_NEW(&listed->pool, struct reservation, 1, error);
    if (!reservation)
        return false;
    *reservation = (struct reservation){barrier, file_info(destination)};
    return table_put_text(&listed->pool, &listed->reservations,
                          pool_copy(&listed->pool, bytes_of_text(destination), error), reservation,
                          error);
}

/* All runs give a file this name before they rename it to its destination. Only one can have it,
 * so no other comes between that one's check and its rename. */
static const char *name_claim(struct pool *pool, const char *destination, struct error *error) {
    uint64_t hash = load64(digest_of(bytes_of_text(path_name(destination))).bytes);
    const char *directory = path_parent(pool, destination, error);
    return directory ? path_join(pool, directory, scratch_name(hash).text, error) : NULL;
}

static bool claim(struct pool *pool, struct draft *draft, const char *destination,
                  struct error *error) {
    bool is_taken = false;
    const char *name = name_claim(pool, destination, error);
    if (name && draft_claim(draft, name, &is_taken, error))
        return true;
    if (is_taken) {
        error_set(error, FATBIN_ERROR_SYSTEM, "another run is writing %s", destination);
        error_set_remedy(error, "run again; if there is none, remove %s beside it first",
                         path_name(name));
    }
    return false;
}

static bool check_unchanged(const struct output *output, const struct reservation *reservation,
                            struct error *error) {
    if (output->source && !file_is_unchanged(output->source_info, file_info(output->source)))
        return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again",
                         "something else changed it meanwhile");
    struct file_info now = reservation ? file_info(output->destination) : (struct file_info){0};
    return !reservation || now.kind == FILE_MISSING || file_is_unchanged(reservation->found, now) ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again", "something else wrote %s meanwhile",
                     output->destination);
}

static bool restrict_draft(const struct reservation *reservation, struct draft *draft,
                           struct error *error) {
    return !reservation || draft_restrict(draft, reservation->barrier, error);
}

static bool finish(struct pool *pool, const struct output *output,
                   const struct reservation *reservation, struct draft *draft,
                   const struct tree *tree, struct error *error) {
    bool waits = tree->syncs_later && file_link_info(output->destination).kind == FILE_MISSING;
    if (output->source && (!draft_imitate(draft, output->source, error) ||
                           !restrict_draft(reservation, draft, error)))
        return false;
    if ((!waits && !draft_sync(draft, error)) || !monitor_continue(tree->monitor, error))
        return false;
    if ((output->source || reservation) && !claim(pool, draft, output->destination, error))
        return false;
    return check_unchanged(output, reservation, error) &&
           draft_publish(draft, output->destination, error);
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
    const struct reservation *reservation =
        table_get_text(&tree->listed->reservations, output->destination);
    struct draft *draft = begin(&pool, output->source ? DRAFT_REPLACEMENT : DRAFT_NEW,
                                output->destination, &directory, error);
    /* A replacement is private while it is filled, and a new file must be so too. */
    bool is_ready = draft && output_sweep(directory, tree, error) &&
                    (output->source || restrict_draft(reservation, draft, error));
    bool written = is_ready && fill(context, draft, directory, error) &&
                   finish(&pool, output, reservation, draft, tree, error);
    draft_close(draft);
    pool_free(&pool);
    return written;
}

bool output_link(const struct output *output, const char *existing) {
    struct pool pool = {0};
    struct error ignored;
    const char *name = name_claim(&pool, output->destination, &ignored);
    const char *directory = name ? path_parent(&pool, name, &ignored) : NULL;
    bool is_named = directory && directory_create(directory, &ignored) && file_link(existing, name);
    bool linked = is_named && check_unchanged(output, NULL, &ignored) &&
                  file_replace(name, output->destination);
    /* Once it has been renamed, another run may have taken the name. */
    if (is_named && file_is_same(file_info(name), file_info(existing)))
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
