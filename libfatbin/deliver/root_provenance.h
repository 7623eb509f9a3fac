/* A root's provenance record, which says what its manifest does in the form that scanners read. */
#ifndef DELIVER_ROOT_PROVENANCE_H
#define DELIVER_ROOT_PROVENANCE_H

#include "deliver/manifest.h"

/* Writes the record, and then the manifest. It needs the store's lock. */
bool root_provenance_publish(struct pool *pool, struct sidecar *store, struct manifest *manifest,
                             int64_t source_date, struct error *error);
/* Sets the record's path if it is missing or differs from the manifest, and else NULL. */
bool root_provenance_find_untrue(struct pool *pool, const struct sidecar *store,
                                 const struct manifest *manifest, const char **path,
                                 struct error *error);

#endif
