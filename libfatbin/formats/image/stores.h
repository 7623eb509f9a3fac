/* Sidecar stores inside an image's file system. Their paths start at its root, with no slash. The
 * one that we make lies in that root, and every program preloads it. */
#ifndef FORMATS_IMAGE_STORES_H
#define FORMATS_IMAGE_STORES_H

#include "sidecar/sidecar.h"
#include "tree/format.h"

/* Of the store's path, for a member that is a store or lies in one; else 0. */
size_t image_store_length(const char *name);
/* Whether the member is part of a store, of what has programs load one, or the image's provenance
 * record: all that a run may add. */
bool image_store_owns(const char *name);

/* The nearest store around a member. Where there is none, it is NULL unless it is to be made. */
bool image_store_find(struct node *file_system, const char *name, bool makes,
                      struct sidecar **store, struct error *error);
/* A member of one of its stores, without a search of all members; or NULL. */
const struct member *image_store_member(const struct node *file_system, const char *name);
/* Whether a pack in the same directory as `name`, and so for the same modules, serves the GPU. */
bool image_store_serves_beside(const struct node *file_system, const char *name, unsigned gpu);

/* Whether the image's programs will load it, as far as the image can see to that. */
bool image_store_is_loaded(const struct sidecar *store);
/* Whether each of the ways that lead to it is there. */
bool image_store_is_fully_named(const struct sidecar *store);
bool image_store_has_library(const struct sidecar *store);
/* Whether it has a library that may take one file for another. */
bool image_store_needs_renewal(const struct sidecar *store);

/* Gives it its library, and has the image's programs load that. */
bool image_store_activate(struct sidecar *store, struct error *error);
/* The last step: the same, or if it is empty, the reverse. */
bool image_store_finish(struct sidecar *store, bool is_empty, struct error *error);

#endif
