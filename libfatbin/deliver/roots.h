/* Keeps the manifest of an input's root true. */
#ifndef DELIVER_ROOTS_H
#define DELIVER_ROOTS_H

#include "deliver/manifest.h"
#include "session/session.h"

/* What a root's manifest says, and what it should. It starts with `input` and `store`. */
struct root {
    struct input *input;
    struct sidecar *store;
    struct pool pool;
    struct manifest old;
    struct manifest new;
    string_list stale;    /* Its files that have changed or gone since. */
    string_list unlisted; /* Its files that use code which it does not keep alive. */
    bool is_due;
};

/* Reads the manifest of the input's root, for a run that has to change it. Fails if it is private
 * to other users. */
bool root_read_own(struct pool *pool, const struct input *input, struct sidecar *store,
                   struct manifest *manifest, struct error *error);
/* Compares the manifest with the input's files, as far as they have been stored. With `fits_run`,
 * the run's request and GPUs count too. Free its pool even after a failure. */
bool root_compare(struct root *root, bool fits_run, struct error *error);
/* These two need the store's lock. The second takes the input's files from every root, and counts
 * them. In a dry run it only counts, and needs no lock. */
bool root_write(struct root *root, struct error *error);
bool roots_drop_input(struct input *input, struct sidecar *store, size_t *count,
                      struct error *error);

/* Whether a file on disk has been patched for a GPU that its input's store lacks for its original.
 * It is for the walk, and does not see what is written after that. */
bool root_lacks_original(const struct gpu_file *file, bool *lacks, struct error *error);

#endif
