#include "base/path.h"

#include "base/posix/posix.h"
#include "base/text.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

const char path_list_separator[] = ":";

bool path_ends_in_separator(const char *path) {
    return path[0] && path[strlen(path) - 1] == '/';
}

char *path_join(struct pool *pool, const char *directory, const char *name, struct error *error) {
    return pool_format(pool, error, "%s%s%s", directory,
                       path_ends_in_separator(directory) ? "" : "/", name);
}

const char *path_name(const char *path) {
    const char *separator = strrchr(path, '/');
    return separator ? separator + 1 : path;
}

char *path_parent(struct pool *pool, const char *path, struct error *error) {
    size_t length = (size_t)(path_name(path) - path);
    if (length == 0)
        return pool_copy(pool, bytes_of_text("."), error);
    return pool_copy(pool, bytes_of(path, MAX(length - 1, 1)), error);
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

const char *path_beneath(const char *directory, const char *path) {
    size_t length = strlen(directory) - path_ends_in_separator(directory);
    return strncmp(directory, path, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

char *path_resolve(struct pool *pool, const char *path, struct error *error) {
    char resolved[PATH_MAX];
    if (!realpath(path, resolved)) {
        posix_error(error, "read", path);
        return NULL;
    }
    return pool_copy(pool, bytes_of_text(resolved), error);
}

char *path_absolute(struct pool *pool, const char *path, struct error *error) {
    if (path[0] == '/')
        return pool_copy(pool, bytes_of_text(path), error);
    const char *current = path_resolve(pool, ".", error);
    return current ? path_join(pool, current, path, error) : NULL;
}

bool path_matches(const char *path, const char *glob) {
    while (fnmatch(glob, path, 0) != 0) {
        path = strchr(path, '/');
        if (!path++)
            return false;
    }
    return true;
}

bool path_expand(struct pool *pool, const char *directory, const char *glob_text,
                 string_list *paths, struct error *error) {
    struct buffer pattern = {.pool = pool, .error = error};
    for (const char *next = directory; *next; next++)
        buffer_format(&pattern, "%s%c", is_one_of(*next, "*?[\\") ? "\\" : "", *next);
    buffer_format(&pattern, "%s%s", path_ends_in_separator(directory) ? "" : "/", glob_text);
    if (pattern.failed)
        return false;

    glob_t matches = {0};
    bool complete = glob(buffer_text(&pattern), GLOB_NOSORT, NULL, &matches) != GLOB_NOSPACE ||
                    FAIL_NO_MEMORY(error);
    sort_items(matches.gl_pathv, matches.gl_pathc, sizeof(char *), compare_strings);
    for (size_t i = 0; complete && i < matches.gl_pathc; i++) {
        const char *path = pool_copy(pool, bytes_of_text(matches.gl_pathv[i]), error);
        complete = path && VECTOR_PUSH(pool, error, paths, path);
    }
    globfree(&matches);
    return complete;
}

bool path_resolve_if_there(struct pool *pool, const char *path, const char **resolved,
                           struct error *error) {
    *resolved = NULL;
    return access(path, F_OK) != 0 || (*resolved = path_resolve(pool, path, error)) != NULL;
}
