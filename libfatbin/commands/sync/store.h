/* What status and sync do with an input that is a sidecar store. */
#ifndef COMMANDS_SYNC_STORE_H
#define COMMANDS_SYNC_STORE_H

#include "decide/requests.h"
#include "session/session.h"

/* The `state` of an input that stands for a root. */
struct store_root {
    struct requests requests; /* It may have none, and a fatpatch.toml instead. */
    const char *named_store;  /* NULL where the store is the root's own. */
};

/* If the input is a store, this sets `is_store` and adds an input for each root that is there. sync
 * forgets the roots that are gone. */
bool sync_open_store(struct input *input, struct error *error);
/* A pass, once all roots are done. sync frees what none of them needs. */
bool sync_close_store(struct input *input, struct session *session, struct error *error);

/* The step that syncs the input, or the store that it is a root of. */
bool sync_add_step(struct input *input, const char *purpose, struct error *error);

#endif
