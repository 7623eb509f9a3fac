#include "package/replace.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/stream.h"

static struct draft *begin(struct pool *pool, const char *destination, const char **directory,
                           struct error *error) {
    *directory = path_parent(pool, destination, error);
    return *directory && directory_create(*directory, error) ? draft_create(*directory, error)
                                                             : NULL;
}

static bool finish(const struct replacement *replacement, struct draft *draft,
                   const struct run *run, struct error *error) {
    if (!draft_imitate(draft, replacement->source, error) || !draft_sync(draft, error) ||
        !monitor_continue(run->monitor, error))
        return false;
    if (!file_is_unchanged(replacement->source_info, file_info(replacement->source)))
        return FAIL(error, FATBIN_ERROR_SYSTEM, "something else changed it meanwhile; run again");
    return draft_publish(draft, replacement->destination, error);
}

bool replace_check(const char *destination, uint64_t size, struct error *error) {
    enum file_kind kind = file_info(destination).kind;
    if (kind != FILE_MISSING && kind != FILE_REGULAR)
        return FAIL(error, FATBIN_ERROR_USAGE, "%s is not a regular file; choose another -o",
                    destination);
    struct pool pool = {0};
    const char *directory;
    struct draft *draft = begin(&pool, destination, &directory, error);
    bool possible = draft && directory_check_space(directory, size, error);
    draft_close(draft);
    pool_free(&pool);
    return possible;
}

bool replace_with_patched(const struct replacement *replacement, struct unit *unit,
                          const struct run *run, struct error *error) {
    struct pool pool = {0};
    const char *directory;
    struct draft *draft = begin(&pool, replacement->destination, &directory, error);
    bool replaced = draft && unit_write(unit, run, directory, draft, error) &&
                    finish(replacement, draft, run, error);
    draft_close(draft);
    pool_free(&pool);
    return replaced;
}

bool replace_with_bytes(const struct replacement *replacement, struct bytes bytes,
                        const struct run *run, struct error *error) {
    struct pool pool = {0};
    const char *directory;
    struct draft *draft = begin(&pool, replacement->destination, &directory, error);
    bool replaced = draft && stream_append(draft, bytes, run->monitor, error) &&
                    finish(replacement, draft, run, error);
    draft_close(draft);
    pool_free(&pool);
    return replaced;
}
