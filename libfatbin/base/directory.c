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

const char *file_find_place(struct pool *pool, const char *path, struct error *error) {
    path = path_absolute(pool, path, error);
    while (path && file_info(path).kind == FILE_MISSING && path[path_root_length(path)])
        path = path_parent(pool, path, error);
    return path ? path_resolve(pool, path, error) : NULL;
}

static bool narrow(struct pool *pool, struct barrier *barrier, struct barrier other,
                   struct error *error) {
    /* No mode can name those who are in both of two groups. */
    if (barrier->audience && other.audience == AUDIENCE_GROUP && barrier->group != other.group)
        barrier->audience = AUDIENCE_OWNER;
    if (other.audience <= barrier->audience)
        return true;
    *barrier = other;
    barrier->path = pool_copy(pool, bytes_of_text(other.path), error);
    return barrier->path != NULL;
}

bool file_add_barriers(struct pool *pool, const char *path, const char *place, enum secret secret,
                       struct barrier *barrier, struct error *error) {
    struct pool scratch = {0};
    bool is_common = false;
    path = file_find_place(&scratch, path, error);
    while (path && !is_common) {
        struct barrier own = file_barrier(path, secret);
        is_common =
            path_beneath(path, place) || path_equal(path, place) || !path[path_root_length(path)];
        bool guards_place =
            is_common && file_barrier(path, SECRET_CONTENT).audience == own.audience;
        bool is_added = guards_place || narrow(pool, barrier, own, error);
        path = is_added ? path_parent(&scratch, path, error) : NULL;
    }
    bool added = path != NULL;
    pool_free(&scratch);
    return added;
}
