/* What makes a process use a store: the library in it, and the files that have Python load that. */
#ifndef SIDECAR_ACTIVATION_H
#define SIDECAR_ACTIVATION_H

#include "sidecar/activation_file.h"

/* Lists them as they should be, each after those that it needs. */
bool activation_list_files(struct pool *pool, const struct sidecar *sidecar, activation_list *files,
                           struct error *error);
/* The same in two parts. `system` is an object's, or NULL for all. `inner` is the path of `site`
 * from the store's parent. */
bool activation_list_libraries(struct pool *pool, const struct sidecar *sidecar, const char *system,
                               activation_list *files, struct error *error);
bool activation_list_site(struct pool *pool, const char *site, const char *inner,
                          activation_list *files, struct error *error);

/* A directory of an environment's Python packages. */
struct site_packages {
    const char *real_path;
    const char *inner; /* From the root, and through any link, as Python names it. */
};

typedef VECTOR(struct site_packages) site_list;

/* Adds each once, however many links lead to it. */
bool activation_find_sites(struct pool *pool, const char *root, site_list *sites,
                           struct error *error);

/* Whether it is one of the files for Python, or made from one. */
bool activation_owns(const char *path);
/* Whether fatpatch made a file of this name and content. No other is replaced or removed. */
bool activation_made(const char *path, struct bytes content);
/* Whether it is a library of ours for stores of version 1, which may take one file for another. */
bool activation_is_outdated(const char *path, struct bytes content);
/* Returns false. */
bool activation_refuse(const char *path, struct error *error);
/* Fails if a file that we did not make has one of the names. */
bool activation_check(const activation_list *files, struct error *error);
/* Of a store on disk: sets `needs_renewal` and `lacks_hook`. */
bool activation_examine(struct sidecar *sidecar, struct error *error);
/* Removes those that we made. */
bool activation_remove(const struct sidecar *sidecar, struct error *error);

#endif
