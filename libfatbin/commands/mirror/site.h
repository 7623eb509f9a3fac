/* The mirror's directory. A new file is staged, then entered in the state, and only then given its
 * public name. So after a kill at any moment, the state knows every name that a client could see.
 */
#ifndef COMMANDS_MIRROR_SITE_H
#define COMMANDS_MIRROR_SITE_H

#include "commands/mirror/state.h"
#include "tree/node.h"

#define METADATA_ENDING ".metadata"

/* A fault of one file, which does not stop the run. */
struct failure {
    const char *path;
    const char *cause;
    const char *remedy;
    enum fatbin_status status;
};

struct site {
    struct state state;
    const struct tree *tree;
    const char *root;
    bool is_read_only; /* In a dry run, and for a shard. */
    bool is_locked;
    intptr_t lock;

    bool was_written;
    double next_commit;
    VECTOR(struct failure) failures;
};

/* Waits for any other run, reads the state, and finishes what a killed run had begun. */
bool site_open(struct site *site, struct error *error);
void site_close(struct site *site);
/* Keeps the fault for the report, unless the path is excluded. Fails for a cancellation. */
bool site_add_failure(struct site *site, const char *path, const struct error *fault,
                      struct error *error);

const char *site_path(struct pool *pool, const struct site *site, const struct folder *folder,
                      const char *name, struct error *error);
const char *site_staged_path(struct pool *pool, const struct site *site,
                             const struct folder *folder, const char *name, struct error *error);

/* Finds out which of the package's files are still as they were published. */
bool site_survey(struct site *site, struct mirrored *package, struct error *error);
/* Stages a copy of the source's file, and describes it. It must have this hash, which
 * may be NULL. */
bool site_stage_original(struct site *site, struct mirrored *package, const char *sha256,
                         struct revision *original, struct error *error);
/* Describes a file of the package that has been staged, and stages its metadata. If the revision
 * has a `sha256` already, that must be true. */
bool site_take_staged(struct site *site, struct mirrored *package, struct revision *revision,
                      struct error *error);
/* Writes the state, and publishes what is staged. */
bool site_commit(struct site *site, struct error *error);
/* The same, but so seldom that it takes a small part of the run. */
bool site_commit_if_due(struct site *site, struct error *error);

/* Replaces a file under the root, unless it has this content already. */
bool site_write(struct site *site, const char *name, struct bytes content, struct error *error);

#endif
