#include "decide/variants.h"

#include "decide/judge.h"

/* The major version that all its code is for; 0 if there are several. */
static unsigned only_generation(const struct fatbin *fatbin) {
    struct entry_cursor entries = entries_of(fatbin->bytes);
    struct entry entry;
    unsigned generation = 0;
    while (entry_take(&entries, &entry)) {
        if (generation && generation != entry.arch.number / 10)
            return 0;
        generation = entry.arch.number / 10;
    }
    return generation;
}

/* A bit for each major version that it has code for. */
static uint64_t generations_of(const struct fatbin *fatbin) {
    struct entry_cursor entries = entries_of(fatbin->bytes);
    uint64_t generations = 0;
    for (struct entry entry; entry_take(&entries, &entry);)
        generations |= (uint64_t)1 << MIN(entry.arch.number / 10, 63);
    return generations;
}

static bool lacks_code(const struct verdict *verdict) {
    return reason_has(verdict->report.reason, REASON_LACKS_CODE);
}

struct evidence {
    bool has_native;
    bool is_built_for_gpu; /* It had machine code for the GPU before any patch. */
    bool has_jit;
    bool has_usable;
    bool has_set;      /* Of modules that are each for one generation, for several generations. */
    uint64_t left_out; /* Generations that some module with SASS for this GPU and others lacks. */
};

static struct evidence gather(const struct plan *plan, size_t target) {
    struct evidence evidence = {0};
    unsigned last = 0;
    FOR_EACH (module, &plan->modules) {
        const struct verdict *verdict = &module->verdicts[target];
        unsigned generation = only_generation(module->fatbin);
        bool is_native = verdict->report.before == FATBIN_RUNS_NATIVELY;
        evidence.has_native |= is_native;
        evidence.is_built_for_gpu |= is_native && !verdict->is_own_cubin;
        evidence.has_jit |= verdict->report.before == FATBIN_NEEDS_JIT;
        evidence.left_out |= is_native && !generation ? ~generations_of(module->fatbin) : 0;
        evidence.has_usable |= verdict->report.after != FATBIN_CANNOT_RUN;
        /* Plain PTX is for later GPUs too. */
        if (!generation || (!lacks_code(verdict) && !is_native))
            continue;
        evidence.has_set |= last && last != generation;
        last = generation;
    }
    return evidence;
}

/* NVIDIA builds a library whole for each GPU that it supports, and the library chooses among its
 * modules. Some compile a few small ones on every GPU. */
static void mark_nvidias(const struct evidence *evidence, const struct fatbin *fatbin,
                         struct verdict *verdict) {
    bool is_for_one = only_generation(fatbin) != 0;
    bool is_in_set = evidence->has_set && evidence->has_usable && is_for_one;
    /* cuFFT links these itself, and never hands them to the driver as they are. */
    bool is_linked_by_library = verdict->report.reason == FATBIN_REASON_LTO_IR_ONLY;
    if (is_linked_by_library)
        verdict->report.before = verdict->report.after = FATBIN_NEEDS_JIT;
    if (lacks_code(verdict) && (is_in_set || evidence->has_native || evidence->has_jit))
        verdict_give_up(verdict, FATBIN_REASON_VARIANT, NULL);
    verdict->is_dispensable =
        evidence->is_built_for_gpu || is_linked_by_library || (is_for_one && lacks_code(verdict));
}

static void mark_others(const struct evidence *evidence, const struct fatbin *fatbin,
                        struct verdict *verdict) {
    if (verdict->report.reason != FATBIN_REASON_NO_PTX || !only_generation(fatbin))
        return;
    bool is_in_set = evidence->has_set && evidence->has_usable;
    bool fills_gap = (generations_of(fatbin) & evidence->left_out) != 0;
    if (is_in_set || fills_gap)
        verdict_give_up(verdict, FATBIN_REASON_PERHAPS_VARIANT, NULL);
}

void variants_mark(struct plan *plan, bool nvidias) {
    for (size_t i = 0; i < plan->targets->count; i++) {
        struct evidence evidence = gather(plan, i);
        FOR_EACH (module, &plan->modules)
            (nvidias ? mark_nvidias : mark_others)(&evidence, module->fatbin, &module->verdicts[i]);
    }
}
