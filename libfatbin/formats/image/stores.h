/* Sidecar stores inside an image's file system. Their paths start at its root, with no slash. The
 * one that we make lies in that root, and /etc/ld.so.preload has every program load it. */
#ifndef FORMATS_IMAGE_STORES_H
#define FORMATS_IMAGE_STORES_H

#include "sidecar/sidecar.h"
#include "tree/format.h"

/* Of the store's path, for a member that is a store or lies in one; else 0. */
size_t image_store_length(const char *name);
/* Whether the member is part of a store, or of what has programs load one. */
bool image_store_owns(const char *name);

/* The nearest store around a member. Where there is none, it is NULL unless it is to be made. */
bool image_store_find(struct node *file_system, const char *name, bool makes,
                      struct sidecar **store, struct error *error);
/* Whether the image's programs will load it, as far as the image can see to that. */
bool image_store_is_loaded(const struct node *file_system, const struct sidecar *store);
/* Whether it has a library that may take one file for another. */
bool image_store_needs_renewal(const struct node *file_system, const struct sidecar *store);

/* Gives the store an entry, unless it has that. It takes the content over. */
bool image_store_add(struct node *file_system, const char *path, struct blob *content,
                     struct error *error);
/* Drops the entries with no users. The store is then made to load, or goes if it is empty. */
bool image_store_finish(struct node *file_system, struct sidecar *store, struct error *error);

#endif
