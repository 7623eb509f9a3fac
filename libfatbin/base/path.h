/* File names, in UTF-8 on Windows. Those that we make have slashes on every system. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include "base/pool.h"

/* Each of these separates the parts of a path. */
extern const char path_separators[];
/* Separates the directories in PATH. */
extern const char path_list_separator[];

/* Removes the next directory from such a list. False when none is left. */
bool path_take_listed(struct bytes *list, struct bytes *directory);

char *path_join(struct pool *pool, const char *directory, const char *name, struct error *error);
char *path_parent(struct pool *pool, const char *path, struct error *error);
const char *path_name(const char *path);
bool path_ends_in_separator(const char *path);
/* Of its "/", "C:/" or "//server/share/"; 0 for a relative path. */
size_t path_root_length(const char *path);

/* By the text alone, as the system compares names: on Windows, without case. */
bool path_bytes_equal(struct bytes a, struct bytes b);

static inline bool path_equal(const char *a, const char *b) {
    return path_bytes_equal(bytes_of_text(a), bytes_of_text(b));
}

/* Removes empty parts, ".", and ".." with the part before it, in place and by the text alone. */
char *path_simplify(char *relative_path);
/* The rest of the path if it lies under the directory; else NULL. Both must be resolved. */
const char *path_beneath(const char *directory, const char *path);

/* Absolute, with no link in it. The file must exist. */
char *path_resolve(struct pool *pool, const char *path, struct error *error);
/* The same, but sets NULL for a file that does not exist. */
bool path_resolve_if_there(struct pool *pool, const char *path, const char **resolved,
                           struct error *error);
/* Absolute, with its links kept: some programs act on the name they were called by. */
char *path_absolute(struct pool *pool, const char *path, struct error *error);

/* For text that is no path, so case counts on every system. */
bool name_matches(const char *name, const char *glob);
bool path_matches_whole(const char *path, const char *glob);
/* Whether the glob matches the path, or its end from some directory on. `*` matches `/` too. */
bool path_matches(const char *path, const char *glob);
/* Adds the paths under `directory` that match `glob`, sorted. `directory` is no pattern. It is for
 * searches, and passes over a directory that this user may not read. */
bool path_expand(struct pool *pool, const char *directory, const char *glob, string_list *paths,
                 struct error *error);
/* The same where no match may be missed: a directory that cannot be read is an error. */
bool path_expand_strictly(struct pool *pool, const char *directory, const char *glob,
                          string_list *paths, struct error *error);
/* Adds what a user means by the argument. On Windows, whose shell leaves `*` and `?` to programs
 * and whose names cannot hold them, that is its matches if it has any. */
bool path_expand_argument(struct pool *pool, const char *argument, string_list *paths,
                          struct error *error);

#endif
