/* The cubins that each module of a binary is to gain, in the file or in a store. */
#ifndef REWRITE_ORDER_H
#define REWRITE_ORDER_H

#include "compile/job.h"
#include "object/object.h"

struct new_cubin {
    const struct job *job; /* Several GPUs may share one. */
    unsigned gpu;
    struct arch replaced; /* The cubin of ours whose place it takes; zeros for none. */
};

struct module_order {
    const struct fatbin *fatbin;
    VECTOR(struct new_cubin) cubins;
};

/* It has every module, in the order of the file. */
typedef VECTOR(struct module_order) order_list;

/* Whether no earlier cubin of the module has the same job. */
static inline bool order_is_first(const struct module_order *module,
                                  const struct new_cubin *cubin) {
    for (const struct new_cubin *each = module->cubins.items; each < cubin; each++) {
        if (each->job == cubin->job)
            return false;
    }
    return true;
}

static inline bool order_replaces(const struct module_order *module, const struct entry *entry) {
    FOR_EACH (cubin, &module->cubins) {
        if (entry->kind == ENTRY_CUBIN && cubin->replaced.number &&
            arch_compare(cubin->replaced, entry->arch) == 0)
            return true;
    }
    return false;
}

#endif
