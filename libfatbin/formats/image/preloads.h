/* What has an image's programs preload a store: the loaders' lists, and LD_PRELOAD in its config.
 * These work on their text, and leave all but our own word as it is. */
#ifndef FORMATS_IMAGE_PRELOADS_H
#define FORMATS_IMAGE_PRELOADS_H

#include "base/pool.h"

#define PRELOAD_VARIABLE "LD_PRELOAD="

/* `store` is a path from the image's root. */
bool preloads_name(struct bytes text, const char *store);
/* `word` takes the place of one that names the store's library, or is added; NULL removes that. */
bool preloads_edit_list(struct pool *pool, struct bytes *text, const char *store, const char *word,
                        struct error *error);
/* The same for "LD_PRELOAD=...", which becomes NULL where nothing else is in it. */
bool preloads_edit_variable(struct pool *pool, const char **variable, const char *store,
                            const char *word, struct error *error);
/* Any variable, as it would be without the store in the image's root. */
bool preloads_strip_variable(struct pool *pool, const char **variable, struct error *error);

#endif
