#include "base/path.h"

#include "base/posix/posix.h"
#include "base/text.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>

const char path_separators[] = "/";
const char path_list_separator[] = ":";

size_t path_root_length(const char *path) {
    return path[0] == '/';
}

bool path_bytes_equal(struct bytes a, struct bytes b) {
    return bytes_equal(a, b);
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

bool name_matches(const char *name, const char *glob) {
    return fnmatch(glob, name, 0) == 0;
}

bool path_matches_whole(const char *path, const char *glob) {
    return name_matches(path, glob);
}

static int stops_search(const char *directory, int number) {
    (void)directory;
    return posix_blames_machine(number);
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
    int result = glob(buffer_text(&pattern), GLOB_NOSORT, stops_search, &matches);
    bool complete = !result || result == GLOB_NOMATCH || FAIL_ERRNO(error, "search", directory);
    sort_items(matches.gl_pathv, matches.gl_pathc, sizeof(char *), compare_strings);
    for (size_t i = 0; complete && i < matches.gl_pathc; i++) {
        const char *path = pool_copy(pool, bytes_of_text(matches.gl_pathv[i]), error);
        complete = path && VECTOR_PUSH(pool, error, paths, path);
    }
    globfree(&matches);
    return complete;
}

bool path_expand_argument(struct pool *pool, const char *argument, string_list *paths,
                          struct error *error) {
    return VECTOR_PUSH(pool, error, paths, argument);
}
