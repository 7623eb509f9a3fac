/* What a command is after, and what the user has allowed. */
#ifndef DECIDE_POLICY_H
#define DECIDE_POLICY_H

#include "base/table.h"
#include "rewrite/binary.h"
#include "sidecar/sidecar.h"
#include "tree/format.h"
#include "usage/usage.h"

enum aim {
    AIM_LIST,
    AIM_PACK,
    AIM_VERIFY,
    AIM_DIAGNOSE,
    AIM_CHECK,
    AIM_ADD,
    AIM_PRUNE,
    AIM_RESTORE,
};

struct policy {
    enum aim aim;
    const struct tree *tree; /* It has the options and the GPUs. */
    struct targets asked;
    struct usage usage; /* Empty unless only its modules are asked for. */
    struct binary_options binary_options;
    /* Only what fatpatch.toml asks for counts, and so not NVIDIA's libraries unless it names them.
     */
    bool judges_request;
    unsigned own_driver; /* This machine's, or 0. */
    bool has_sought_driver;
};

static inline bool policy_has_flag(const struct policy *policy, enum fatbin_flag flag) {
    return tree_has_flag(policy->tree, flag);
}

/* Whether modules that are left set the exit status. */
static inline bool policy_judges_modules(const struct policy *policy) {
    return policy->aim == AIM_ADD || policy->aim == AIM_CHECK;
}

static inline bool policy_reads_stores(const struct policy *policy) {
    return policy->aim != AIM_LIST && policy->aim != AIM_PACK;
}

static inline bool policy_asks_for_store(const struct policy *policy) {
    return policy_has_flag(policy, FATBIN_SIDECAR) || policy_has_flag(policy, FATBIN_SIDECAR_ONLY);
}

/* What was stored stays in use, so that a later run adds to it and takes nothing away. */
static inline bool policy_uses_store(const struct policy *policy, const struct sidecar *store) {
    return policy_asks_for_store(policy) || (store && store->is_used && store->may_be_written);
}

static inline bool policy_makes_stores(const struct policy *policy) {
    return policy->aim == AIM_ADD && policy_asks_for_store(policy);
}

/* The driver that must load the results: the one given, else this machine's for `native` or a patch
 * in place; 0 if it is not known. */
unsigned policy_driver(struct policy *policy, bool is_in_place);

/* Whether add-arch would replace the input's files, given the options. */
bool input_is_in_place(const struct input *input);
/* The nearest directory around the input that has a store or is an environment; else the input, if
 * it is a directory; else NULL. */
bool input_find_store_root(struct input *input, const char **root, struct error *error);
/* Returns false. */
bool policy_refuse_store_with_output(struct error *error);

#endif
