#ifndef COMPILE_SEARCH_H
#define COMPILE_SEARCH_H

#include "base/pool.h"

/* Lists every program called ptxas in the usual places. One file may appear under several names. */
bool search_for_ptxas(struct pool *pool, const struct fatbin_callbacks *monitor, string_list *paths,
                      struct error *error);

/* Adds the user's directory for further releases, for a shell, with a separator at its end. */
void search_add_releases_directory(struct buffer *text);
/* The same as a path. Sets NULL for a user with no home. */
bool search_find_releases(struct pool *pool, const char **path, struct error *error);

/* One of fatpatch's own programs: beside this one, else on PATH. Sets NULL if there is none. */
bool search_for_companion(struct pool *pool, const char *name, const char **path,
                          struct error *error);

#endif
