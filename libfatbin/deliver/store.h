/* The route into a sidecar store: opening an input's stores, and what a run adds to them or drops.
 */
#ifndef DELIVER_STORE_H
#define DELIVER_STORE_H

#include "session/session.h"

/* Before the walk. Sets the input's `sidecar` if it has one, or is to get one. */
bool store_open(struct input *input, struct session *session, struct error *error);
/* For an input that is a store itself. Sets NULL for any other. */
bool store_open_input(struct input *input, struct session *session, struct sidecar **store,
                      struct error *error);
/* A purpose's `examine`. In an environment with a store, it gives a file that is patched, or is to
 * be, its `original`. */
bool store_open_original(struct gpu_file *file, struct session *session, struct error *error);

/* Whether the input, or an image in it, has a store or is to get one. */
bool store_is_used(const struct input *input);
/* Whether the file, or its original, has or may get new code for the store. */
bool store_gains_from(const struct gpu_file *file);
/* Whether the store's packs for it are to be written, for that or to mend them. */
bool store_needs_content_of(const struct gpu_file *file);
/* Whether the stores in an image's file system are to gain, lose or be mended. */
bool store_changes_image(const struct node *file_system);

/* Passes for an input: whether the store can be written; writing it; and having it lose the input's
 * files. */
bool store_check(struct input *input, struct session *session, struct error *error);
bool store_write(struct input *input, struct session *session, struct error *error);
bool store_undo(struct input *input, struct session *session, struct error *error);
/* While jobs still run: writes what has been compiled into the store on disk. */
bool store_write_early(struct input *input, struct session *session, struct error *error);

/* For a store on disk, whose lock the caller holds. It migrates the store and renews its library.
 */
bool store_renew(struct input *input, struct sidecar *store, struct error *error);
/* At the end of the session, what no root needs any more is freed. */
bool store_close_all(struct session *session, struct error *error);

#endif
