#include "decide/variants.h"

#include "decide/judge.h"
#include "fatbin/nature.h"
#include "fatbin/selection.h"

/* A few modules without code, among this many times as many that run, are taken to be meant. */
enum {
    RUNNING_FOR_EACH_VARIANT = 10
};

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
    bool is_built_for_gpu; /* It had machine code for the GPU before any patch. */
    bool has_usable;
    size_t running;
    size_t without_ptx;
    uint64_t jit_size;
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
        evidence.is_built_for_gpu |= is_native && !verdict->is_own_cubin;
        evidence.left_out |= is_native && !generation ? ~generations_of(module->fatbin) : 0;
        evidence.has_usable |= verdict->report.after != FATBIN_CANNOT_RUN;
        evidence.running += is_native || verdict->report.before == FATBIN_NEEDS_JIT;
        evidence.jit_size += is_native ? 0 : verdict->report.ptx_size;
        evidence.without_ptx += verdict->report.reason == FATBIN_REASON_NO_PTX;
        /* Plain PTX is for later GPUs too. */
        if (!generation || (!lacks_code(verdict) && !is_native))
            continue;
        evidence.has_set |= last && last != generation;
        last = generation;
    }
    return evidence;
}

/* PTX that is too new for the driver fails, however small it is. */
static bool is_slight(const struct evidence *evidence, const struct verdict *verdict) {
    unsigned driver = verdict->patch_driver;
    return evidence->jit_size <= SLIGHT_PTX_SIZE && verdict->report.before == FATBIN_NEEDS_JIT &&
           (!driver || entry_oldest_driver(&verdict->picked) <= driver);
}

/* NVIDIA builds a library whole for each GPU that it supports, and the library chooses among its
 * modules. Some compile a few small ones on every GPU. */
static void mark_nvidias(const struct evidence *evidence, const struct fatbin *fatbin,
                         struct verdict *verdict) {
    bool is_for_one = only_generation(fatbin) != 0;
    bool is_in_set = evidence->has_set && evidence->has_usable && is_for_one;
    if (lacks_code(verdict) && (is_in_set || evidence->running))
        verdict_give_up(verdict, FATBIN_REASON_VARIANT, NULL);
    verdict->is_dispensable = evidence->is_built_for_gpu || (is_for_one && lacks_code(verdict)) ||
                              is_slight(evidence, verdict);
}

static void mark_others(const struct evidence *evidence, const struct fatbin *fatbin,
                        struct verdict *verdict) {
    if (verdict->report.reason != FATBIN_REASON_NO_PTX)
        return;
    bool is_rare = evidence->without_ptx * RUNNING_FOR_EACH_VARIANT <= evidence->running;
    bool is_in_set = evidence->has_set && evidence->has_usable;
    bool fills_gap = (generations_of(fatbin) & evidence->left_out) != 0;
    if (is_rare || (only_generation(fatbin) && (is_in_set || fills_gap)))
        verdict_give_up(verdict, FATBIN_REASON_PERHAPS_VARIANT, NULL);
}

/* LTO IR is for a linker. Only what the runtime registers would reach the driver as it is. */
static void mark_lto_ir(struct plan *plan, size_t target, bool nvidias) {
    FOR_EACH (module, &plan->modules) {
        struct verdict *verdict = &module->verdicts[target];
        if (verdict->report.reason != FATBIN_REASON_LTO_IR_ONLY ||
            (!nvidias && module->fatbin->linkage != FATBIN_BARE))
            continue;
        verdict->report.before = FATBIN_BEHAVIOUR_UNKNOWN;
        verdict_give_up(verdict, FATBIN_REASON_LINKED_BY_PROGRAM, NULL);
    }
}

static bool lacks_ptx(const struct plan *plan, size_t module, size_t target) {
    return module < plan->modules.count &&
           plan->modules.items[module].verdicts[target].report.reason == FATBIN_REASON_NO_PTX;
}

/* A linker keeps the modules of a static library together. So those between two that are known by
 * their kernels belong to it, and so do those without PTX that adjoin them. */
static bool mark_linked_library(struct plan *plan, size_t target, struct error *error) {
    size_t first = SIZE_MAX;
    size_t last = 0;
    for (size_t i = 0; i < plan->modules.count; i++) {
        bool is_nvidias = false;
        if (lacks_ptx(plan, i, target) &&
            !nature_is_nvidias(plan->modules.items[i].fatbin->bytes, &is_nvidias, error))
            return false;
        first = is_nvidias ? MIN(first, i) : first;
        last = is_nvidias ? i : last;
    }
    if (first == SIZE_MAX)
        return true;
    while (lacks_ptx(plan, first - 1, target))
        first--;
    while (lacks_ptx(plan, last + 1, target))
        last++;
    for (size_t i = first; i <= last; i++) {
        if (lacks_ptx(plan, i, target))
            verdict_give_up(&plan->modules.items[i].verdicts[target], FATBIN_REASON_LINKED_VARIANT,
                            NULL);
    }
    return true;
}

bool variants_mark(struct plan *plan, bool nvidias, struct error *error) {
    for (size_t i = 0; i < plan->targets->count; i++) {
        mark_lto_ir(plan, i, nvidias);
        struct evidence evidence = gather(plan, i);
        if (!nvidias && evidence.running && evidence.without_ptx) {
            if (!mark_linked_library(plan, i, error))
                return false;
            evidence.without_ptx = gather(plan, i).without_ptx;
        }
        FOR_EACH (module, &plan->modules)
            (nvidias ? mark_nvidias : mark_others)(&evidence, module->fatbin, &module->verdicts[i]);
    }
    return true;
}
