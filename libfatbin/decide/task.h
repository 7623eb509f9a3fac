/* The work on one content: reading it and judging its modules. Files that are equal share it. */
#ifndef DECIDE_TASK_H
#define DECIDE_TASK_H

#include "decide/plan.h"
#include "decide/policy.h"
#include "sidecar/matches.h"

/* All that shapes a task, but for the content itself. It has no padding, since it is a table's key.
 */
struct task_key {
    uint64_t size;
    struct sidecar *store;       /* NULL unless one may serve it. */
    struct sidecar *other_store; /* The file's own, beside one that was named. It is only read. */
    uint16_t driver;
    uint16_t patch_driver;
    uint8_t linkage; /* Of loose PTX or cubins; else 0. */
    bool is_public;
    bool is_nvidias;
    bool may_be_patched;
};

struct task {
    struct blob *content; /* Until no file needs it; a plan can be reported on without. */
    size_t users;
    struct binary binary;
    struct plan plan;
    const struct plan *plan_of_faulty; /* For the GPUs of our faulty cubins, if none was named. */
    struct matches matches;            /* Its `sidecar` is NULL unless a store may serve it. */
    struct matches other_matches;
    bool stays_with_store; /* A patch would part it from the code that the store has for it. */
    struct obstacle too_large;

    bool is_stored;
    struct blob *result;
    uint64_t result_size;
    struct digest result_digest;

    void *state;                               /* The command's own, in the plan's pool. */
    const struct fatbin_module *const *listed; /* Its modules with their entries, or NULL. */
    const struct fatbin_pruning *pruning;
};

/* Those of the inputs that are open. It starts zeroed. */
struct tasks {
    struct pool pool;
    VECTOR(struct task *) list;
    struct table by_key;
};

/* Gives the task of an equal content, or a new one. The caller counts among its users. */
struct task *tasks_take(struct tasks *tasks, const struct policy *policy, struct task_key key,
                        struct blob *content, struct error *error);
/* The last user lets go of its content and its result. */
void task_release(struct task *task);
void tasks_close(struct tasks *tasks);

/* What the policy asks of a plan for that task. */
struct plan_request task_request(const struct policy *policy, struct task_key key);

#endif
