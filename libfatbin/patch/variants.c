#include "patch/variants.h"

#include "patch/judge.h"

/* The major version that all its code is for; 0 if there are several. */
static unsigned only_generation(const struct container *container) {
    struct bytes entries = container_entries(container->bytes);
    struct entry entry;
    unsigned generation = 0;
    while (entry_take(&entries, &entry)) {
        if (generation && generation != entry.arch.number / 10)
            return 0;
        generation = entry.arch.number / 10;
    }
    return generation;
}

static bool lacks_code(const struct verdict *verdict) {
    enum fatbin_reason reason = verdict->told.reason;
    return reason == FATBIN_REASON_NO_PTX || reason == FATBIN_REASON_PTX_FOR_NEWER_GPU ||
           reason == FATBIN_REASON_PTX_FOR_ONE_GPU;
}

/* One such module may be a part that was built with the wrong flags. Some for several generations
 * are a set, provided that the file has other code that this GPU can use. */
static bool chooses_by_gpu(const struct plan *plan, size_t target) {
    unsigned first = 0;
    bool several = false;
    bool usable = false;
    FOR_EACH (module, &plan->modules) {
        const struct verdict *verdict = &module->verdicts[target];
        unsigned generation = only_generation(module->container);
        usable |= verdict->told.after != FATBIN_CANNOT_RUN;
        /* Plain PTX is for later GPUs too. */
        if (!generation || (!lacks_code(verdict) && verdict->told.before != FATBIN_RUNS_NATIVELY))
            continue;
        several |= first && first != generation;
        first = generation;
    }
    return several && usable;
}

void variants_mark(struct plan *plan) {
    for (size_t i = 0; i < plan->targets->count; i++) {
        if (!chooses_by_gpu(plan, i))
            continue;
        FOR_EACH (module, &plan->modules) {
            if (lacks_code(&module->verdicts[i]) && only_generation(module->container))
                verdict_give_up(&module->verdicts[i], FATBIN_REASON_VARIANT, NULL);
        }
    }
}
