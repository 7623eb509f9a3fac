/* The route into a sidecar store: opening an input's store, and what a run adds to it or drops. */
#ifndef DELIVER_STORE_H
#define DELIVER_STORE_H

#include "session/session.h"

/* Before the walk. Sets the input's `sidecar` if it has one, or is to get one. */
bool store_open(struct input *input, struct session *session, struct error *error);
/* A purpose's `examine`. In an environment with a store, it gives a file that is patched, or is to
 * be, its `original`. */
bool store_open_original(struct gpu_file *file, struct session *session, struct error *error);

/* Whether the input, or an image in it, has a store or is to get one. */
bool store_is_used(const struct input *input);
/* Whether the file, or its original, has or may get new code for the store. */
bool store_gains_from(const struct gpu_file *file);
/* Whether the stores in an image's file system are to gain, lose or be mended. */
bool store_changes_image(const struct node *file_system);
/* Whether the walk of the input would have come to the entry's file. */
bool store_entry_is_of_input(const struct input *input, const struct entry_file *entry);

/* Passes for an input: whether the store can be written; writing it; and having it lose the input's
 * entries. */
bool store_check(struct input *input, struct session *session, struct error *error);
bool store_write(struct input *input, struct session *session, struct error *error);
bool store_undo(struct input *input, struct session *session, struct error *error);
/* At the end of the session, when nothing is mapped any more, entries go. */
bool store_close_all(struct session *session, bool is_finished, struct error *error);

#endif
