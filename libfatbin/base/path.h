/* File names. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include "base/pool.h"

/* Separates the directories in PATH. */
extern const char path_list_separator[];

char *path_join(struct pool *pool, const char *directory, const char *name, struct error *error);
char *path_parent(struct pool *pool, const char *path, struct error *error);
const char *path_name(const char *path);
bool path_ends_in_separator(const char *path);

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

/* Whether the glob matches the path, or its end from some directory on. `*` matches `/` too. */
bool path_matches(const char *path, const char *glob);
/* Adds the paths under `directory` that match `glob`, sorted. `directory` is no pattern. */
bool path_expand(struct pool *pool, const char *directory, const char *glob, string_list *paths,
                 struct error *error);

#endif
