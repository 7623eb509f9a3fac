/* What file names have in common on all systems. */
#include "base/path.h"

#include "base/file.h"
#include "base/text.h"

bool path_take_listed(struct bytes *list, struct bytes *directory) {
    if (!text_take_word(list, path_list_separator, directory))
        return false;
    /* cmd accepts quotes around one. */
    struct bytes quoted = *directory;
    if (path_list_separator[0] == ';')
        text_take_word(&quoted, "\"", directory);
    return true;
}

bool path_ends_in_separator(const char *path) {
    return path[0] && is_one_of(path[strlen(path) - 1], path_separators);
}

char *path_join(struct pool *pool, const char *directory, const char *name, struct error *error) {
    bool is_root = directory[0] && !directory[path_root_length(directory)];
    /* Windows' "C:" is that drive's working directory, which a separator would turn into its root.
     */
    bool is_ready =
        path_ends_in_separator(directory) || (is_root && text_ends_with(directory, ":"));
    size_t length = strlen(directory);
    size_t name_size = strlen(name) + 1;
    char *path = pool_alloc(pool, length + 1 + name_size, 1, error);
    if (path) {
        memcpy(path, directory, length + 1);
        path[length] = '/';
        memcpy(path + length + !is_ready, name, name_size);
    }
    return path;
}

const char *path_name(const char *path) {
    const char *name = path + path_root_length(path);
    for (const char *separator = path_separators; *separator; separator++) {
        const char *last = strrchr(name, *separator);
        name = last ? last + 1 : name;
    }
    return name;
}

char *path_parent(struct pool *pool, const char *path, struct error *error) {
    size_t length = (size_t)(path_name(path) - path);
    if (length == 0)
        return pool_copy(pool, bytes_of_text("."), error);
    return pool_copy(pool, bytes_of(path, MAX(length - 1, path_root_length(path))), error);
}

char *path_simplify(char *relative_path) {
    struct bytes rest = bytes_of_text(relative_path);
    struct bytes part;
    size_t length = 0;
    size_t removable = 0;
    while (text_take_word(&rest, "/", &part)) {
        if (text_is(part, "..") && removable) {
            removable--;
            while (length && relative_path[--length] != '/')
                continue;
        } else if (!text_is(part, ".")) {
            removable += !text_is(part, "..");
            if (length)
                relative_path[length++] = '/';
            memmove(relative_path + length, part.data, part.size);
            length += part.size;
        }
    }
    relative_path[length] = 0;
    return relative_path;
}

/* Part by part, since the two cases of a letter may differ in length. */
const char *path_beneath(const char *directory, const char *path) {
    while (*directory) {
        struct bytes ours = bytes_of(directory, strcspn(directory, path_separators));
        struct bytes its = bytes_of(path, strcspn(path, path_separators));
        if (!path[its.size] || !path_bytes_equal(ours, its))
            return NULL;
        directory += ours.size + (directory[ours.size] != 0);
        path += its.size + 1;
    }
    return path;
}

bool path_resolve_if_there(struct pool *pool, const char *path, const char **resolved,
                           struct error *error) {
    *resolved = NULL;
    return file_info(path).kind == FILE_MISSING ||
           (*resolved = path_resolve(pool, path, error)) != NULL;
}

bool path_matches(const char *path, const char *glob) {
    while (!path_matches_whole(path, glob)) {
        path = strpbrk(path, path_separators);
        if (!path++)
            return false;
    }
    return true;
}

static bool add_listed_matches(struct pool *pool, const char *directory, const char *glob,
                               string_list *found, struct error *error) {
    string_list entries = {0};
    if (file_info(directory).kind == FILE_DIRECTORY &&
        !directory_list(pool, directory, &entries, error))
        return false;
    FOR_EACH (entry, &entries) {
        const char *name = path_name(*entry);
        if (name[0] != '.' && path_matches_whole(name, glob) &&
            !VECTOR_PUSH(pool, error, found, *entry))
            return false;
    }
    return true;
}

bool path_expand_strictly(struct pool *pool, const char *directory, const char *glob,
                          string_list *paths, struct error *error) {
    string_list level = {.items = &directory, .count = 1};
    struct bytes rest = bytes_of_text(glob);
    for (struct bytes part; text_take_word(&rest, "/", &part);) {
        const char *pattern = pool_copy(pool, part, error);
        string_list next = {0};
        FOR_EACH (parent, &level) {
            if (!pattern ||
                !add_listed_matches(pool, *parent, pattern, rest.size ? &next : paths, error))
                return false;
        }
        level = next;
    }
    return true;
}
