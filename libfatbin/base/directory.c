/* What working with directories has in common on all systems. */
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

bool directory_create(const char *path, struct error *error) {
    if (file_info(path).kind == FILE_DIRECTORY)
        return true;
    struct pool pool = {0};
    char *prefix = pool_copy(&pool, bytes_of_text(path), error);
    bool created = prefix != NULL;
    for (size_t end = MAX(path_root_length(path), 1); created && path[end - 1]; end++) {
        if (path[end] && !is_one_of(path[end], path_separators))
            continue;
        prefix[end] = 0;
        created = directory_create_one(prefix, error) || file_info(prefix).kind == FILE_DIRECTORY;
        prefix[end] = path[end];
    }
    pool_free(&pool);
    return created;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const struct directory_entry *)a)->path,
                  ((const struct directory_entry *)b)->path);
}

bool directory_list_entries(struct pool *pool, const char *path, directory_entry_list *entries,
                            struct error *error) {
    if (!directory_read(pool, path, entries, error))
        return false;
    FOR_EACH (entry, entries)
        entry->kind = entry->kind == FILE_MISSING ? file_link_info(entry->path).kind : entry->kind;
    VECTOR_SORT(entries, compare_entries);
    return true;
}

bool directory_list(struct pool *pool, const char *path, string_list *paths, struct error *error) {
    directory_entry_list entries = {0};
    bool listed = directory_read(pool, path, &entries, error);
    FOR_EACH (entry, &entries)
        listed = listed && VECTOR_PUSH(pool, error, paths, entry->path);
    VECTOR_SORT(paths, compare_strings);
    return listed;
}

bool directory_check_space(const char *path, uint64_t size, struct error *error) {
    uint64_t available;
    return !directory_free_space(path, &available) || available >= size ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM, FILE_SPACE_REMEDY,
                     "%s has %.1f MB free, and at least %.1f MB are needed", path,
                     (double)available / 1e6, (double)size / 1e6);
}

bool file_find_barrier(struct pool *pool, const char *path, const char *place, const char **barrier,
                       struct error *error) {
    enum audience narrowest = AUDIENCE_ALL;
    *barrier = NULL;
    place = path_absolute(pool, place, error);
    while (place && file_info(place).kind == FILE_MISSING && place[path_root_length(place)])
        place = path_parent(pool, place, error);
    if (!place || !(place = path_resolve(pool, place, error)))
        return false;
    for (path = path_resolve(pool, path, error); path; path = path_parent(pool, path, error)) {
        if (path_beneath(path, place) || path_equal(path, place) || !path[path_root_length(path)])
            return true;
        enum audience audience = file_info(path).audience;
        *barrier = audience > narrowest ? path : *barrier;
        narrowest = MAX(narrowest, audience);
    }
    return false;
}
