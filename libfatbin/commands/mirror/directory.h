/* The mirror's directory. A new file is staged, then entered in the state, and only then given its
 * public name. So after a kill at any moment, the state knows every name that a client could see.
 */
#ifndef COMMANDS_MIRROR_DIRECTORY_H
#define COMMANDS_MIRROR_DIRECTORY_H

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

struct mirror_directory {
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
bool mirror_open(struct mirror_directory *output, struct error *error);
void mirror_close(struct mirror_directory *output);
/* Keeps the fault for the report, unless the path is excluded. Fails for a cancellation. */
bool mirror_add_failure(struct mirror_directory *output, const char *path,
                        const struct error *fault, struct error *error);

const char *mirror_path(struct pool *pool, const struct mirror_directory *output,
                        const struct folder *folder, const char *name, struct error *error);
const char *mirror_staged_path(struct pool *pool, const struct mirror_directory *output,
                               const struct folder *folder, const char *name, struct error *error);

/* Finds out which of the package's files are still as they were published. */
bool mirror_survey(struct mirror_directory *output, struct mirrored *package, struct error *error);
/* Stages a copy of the source's file, and describes it. It must have this hash, which
 * may be NULL. */
bool mirror_stage_original(struct mirror_directory *output, struct mirrored *package,
                           const char *sha256, struct revision *original, struct error *error);
/* Describes a file of the package that has been staged, and stages its metadata. If the revision
 * has a `sha256` already, that must be true. */
bool mirror_take_staged(struct mirror_directory *output, struct mirrored *package,
                        struct revision *revision, struct error *error);
/* Makes good the syncs that the tree has put off. */
bool mirror_sync(const struct mirror_directory *output, struct error *error);
/* Writes the state, and publishes what is staged. */
bool mirror_commit(struct mirror_directory *output, struct error *error);
/* The same, but so seldom that it takes a small part of the run. */
bool mirror_commit_if_due(struct mirror_directory *output, struct error *error);

/* Replaces a file under the root, unless it has this content already. */
bool mirror_write(struct mirror_directory *output, const char *name, struct bytes content,
                  struct error *error);
/* Removes the file, if it is there. */
bool mirror_remove(struct mirror_directory *output, const char *path, struct error *error);

#endif
