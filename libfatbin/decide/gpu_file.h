/* A file with GPU code where it was found: whose it is, and which routes are open to it. */
#ifndef DECIDE_GPU_FILE_H
#define DECIDE_GPU_FILE_H

#include "decide/task.h"

/* How much its modules count for the exit status. */
enum weight {
    WEIGHT_NONE,
    WEIGHT_NEEDED_ONLY, /* An installed library of NVIDIA's counts with what it cannot do without.
                         */
    WEIGHT_FULL,
};

struct gpu_file {
    struct node *node;
    const struct policy *policy;
    struct task *task;
    const struct plan *plan; /* The task's, unless someone asks about other GPUs. */
    struct task_key key;

    bool is_installed; /* It lies in an environment or an image. */
    bool fits_store;   /* A process could load it from where it is, with the sidecar library. */
    bool is_for_musl;
    bool feeds_linker; /* It calls the driver's linker, which the sidecar library does not see. */
    bool uses_store;
    struct barrier barrier; /* To its code, which a store on disk must not show to more users. */
    enum weight weight;

    /* The file as it was before any patch. A store keeps code for that too, in case an installer
     * puts it back. It may be NULL, and has the same node. */
    struct gpu_file *original;
    bool is_original;

    bool holds_task;
    bool inherits; /* Its task is that of an earlier output, which has more than the input. */
};

/* NULL unless the node is a binary. */
static inline struct gpu_file *gpu_file_of(const struct node *node) {
    return node->binary;
}

/* The user excluded it, it is NVIDIA's and was not asked for, or its archive cannot be written. */
static inline bool gpu_file_is_left_out(const struct gpu_file *file) {
    return file->node->action == FATBIN_EXCLUDED;
}

/* Reads and judges the node's content, and sets its `binary`. */
struct gpu_file *gpu_file_open(struct node *node, struct policy *policy, struct tasks *tasks,
                               struct error *error);
/* Gives the file its `original`, of this content. */
bool gpu_file_open_original(struct gpu_file *file, struct blob *content, struct tasks *tasks,
                            struct error *error);
/* Has it use the task of an earlier output instead of its own. */
void gpu_file_inherit(struct gpu_file *file, const struct gpu_file *earlier);
/* Lets go of the content. It can still be decided on. */
void gpu_file_release(struct gpu_file *file);

/* Whether a store can serve it. An archive learns of its signature only at its end. */
bool gpu_file_can_be_stored(const struct gpu_file *file);

#endif
