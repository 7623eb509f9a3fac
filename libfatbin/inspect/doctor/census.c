#include "inspect/doctor/census.h"

#include "container/selection.h"

enum {
    LISTED_ARCH_LIMIT = 32
};

static bool is_hole(const struct fatbin_verdict *told) {
    return told->before == FATBIN_CANNOT_RUN && told->reason != FATBIN_REASON_VARIANT &&
           told->reason != FATBIN_REASON_LTO_IR_ONLY;
}

static bool add_in_order(struct pool *pool, arch_list *list, struct arch arch,
                         struct error *error) {
    size_t place = 0;
    while (place < list->count && arch_compare(list->items[place], arch) < 0)
        place++;
    if (list->count == LISTED_ARCH_LIMIT ||
        (place < list->count && arch_compare(list->items[place], arch) == 0))
        return true;
    if (!VECTOR_PUSH(pool, error, list, arch))
        return false;
    memmove(list->items + place + 1, list->items + place, (list->count - 1 - place) * sizeof arch);
    list->items[place] = arch;
    return true;
}

static bool note_entries(struct pool *pool, struct bytes container, struct built_for *built_for,
                         struct error *error) {
    struct bytes entries = container_entries(container);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        if ((entry.kind == ENTRY_CUBIN &&
             !add_in_order(pool, &built_for->sass, entry.arch, error)) ||
            (entry.kind == ENTRY_PTX && !add_in_order(pool, &built_for->ptx, entry.arch, error)))
            return false;
    }
    return true;
}

bool census_prepare(struct subject *subject, struct error *error) {
    struct plan *plan = &subject->plan;
    struct built_for *built_for = subject->state =
        POOL_NEW(&plan->pool, struct built_for, plan->targets->count, error);
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; built_for && i < plan->targets->count; i++) {
            if (is_hole(&module->verdicts[i].told) &&
                !note_entries(&plan->pool, module->container->bytes, &built_for[i], error))
                return false;
        }
    }
    return built_for != NULL;
}

const struct built_for *census_built_for(const struct census *census, const struct unit *unit) {
    return (const struct built_for *)unit->subject->state + census->target;
}

/* How a file fares as a whole. */
struct standing {
    bool has_sass;
    bool has_jit;
};

static struct standing standing_of(const struct unit *unit, size_t target) {
    struct standing standing = {0};
    FOR_EACH (module, &unit->subject->plan.modules) {
        standing.has_sass |= module->verdicts[target].told.before == FATBIN_RUNS_NATIVELY;
        standing.has_jit |= module->verdicts[target].told.before == FATBIN_NEEDS_JIT;
    }
    return standing;
}

/* NVIDIA's libraries choose among their modules, and some compile small ones on every GPU. So one
 * that has any machine code for the GPU counts as built for it. */
static enum trouble nvidia_trouble(const struct fatbin_verdict *told, struct standing standing) {
    return standing.has_sass                                                ? TROUBLE_COUNT
           : told->before == FATBIN_NEEDS_JIT                               ? TROUBLE_NVIDIA_JIT
           : !standing.has_jit && told->reason != FATBIN_REASON_LTO_IR_ONLY ? TROUBLE_NVIDIA_NO_CODE
                                                                            : TROUBLE_COUNT;
}

/* TROUBLE_COUNT for none. */
static enum trouble trouble_of(const struct survey *survey, const struct unit *unit,
                               const struct verdict *verdict, struct standing standing) {
    const struct fatbin_verdict *told = &verdict->told;
    bool is_picked =
        told->before != FATBIN_CANNOT_RUN || told->reason == FATBIN_REASON_DRIVER_TOO_OLD;
    bool is_ptx = verdict->picked.kind == ENTRY_PTX;
    if (is_picked && survey->driver && entry_oldest_driver(&verdict->picked) > survey->driver &&
        !(unit->nvidia && is_ptx && standing.has_sass))
        return is_ptx ? TROUBLE_PTX_BEYOND_DRIVER : TROUBLE_SASS_BEYOND_DRIVER;
    if (unit->nvidia)
        return nvidia_trouble(told, standing);
    if (told->before == FATBIN_NEEDS_JIT)
        return told->outcome == FATBIN_WILL_COMPILE ? TROUBLE_CURABLE_JIT : TROUBLE_LASTING_JIT;
    return !is_hole(told)                                  ? TROUBLE_COUNT
           : told->reason == FATBIN_REASON_RETARGETED      ? TROUBLE_MISLABELLED_PTX
           : told->reason == FATBIN_REASON_PTX_FOR_ONE_GPU ? TROUBLE_TIED_PTX
                                                           : TROUBLE_NO_CODE;
}

static struct share *share_for(struct survey *survey, struct troubled *troubled,
                               const struct unit *unit, enum fatbin_reason reason) {
    for (size_t i = troubled->shares.count; i-- && troubled->shares.items[i].unit == unit;) {
        if (troubled->shares.items[i].reason == reason)
            return &troubled->shares.items[i];
    }
    return SURVEY_PUSH(survey, &troubled->shares, (struct share){.unit = unit, .reason = reason})
               ? &troubled->shares.items[troubled->shares.count - 1]
               : NULL;
}

static void count_module(struct survey *survey, struct troubled *troubled, const struct unit *unit,
                         const struct verdict *verdict) {
    /* Why NVIDIA's cannot be patched does not matter, since they may not be. */
    struct share *share = share_for(survey, troubled, unit,
                                    unit->nvidia ? FATBIN_REASON_HAS_PTX : verdict->told.reason);
    if (!share)
        return;
    unsigned driver = entry_oldest_driver(&verdict->picked);
    share->modules++;
    share->ptx_size += verdict->told.ptx_size;
    share->driver = MAX(share->driver, driver);
    troubled->modules++;
    troubled->ptx_size += verdict->told.ptx_size;
    troubled->driver = MAX(troubled->driver, driver);
    troubled->sets_status |= unit->sets_status;
}

static int compare_shares(const void *first, const void *second) {
    const struct share *a = first;
    const struct share *b = second;
    int names = strcmp(a->unit->name, b->unit->name);
    return a->ptx_size != b->ptx_size ? COMPARE(b->ptx_size, a->ptx_size)
           : a->modules != b->modules ? COMPARE(b->modules, a->modules)
           : names                    ? names
                                      : COMPARE(a->reason, b->reason);
}

struct census census_take(struct survey *survey, size_t target) {
    struct census census = {.target = target, .gpu = &survey->run->targets.items[target]};
    FOR_EACH (found, &survey->input->units) {
        const struct unit *unit = *found;
        struct standing standing = standing_of(unit, target);
        FOR_EACH (module, &unit->subject->plan.modules) {
            enum trouble trouble = trouble_of(survey, unit, &module->verdicts[target], standing);
            if (trouble != TROUBLE_COUNT && !unit->excluded)
                count_module(survey, &census.troubled[trouble], unit, &module->verdicts[target]);
        }
    }
    for (size_t i = 0; i < TROUBLE_COUNT; i++)
        VECTOR_SORT(&census.troubled[i].shares, compare_shares);
    return census;
}

size_t troubled_with(const struct troubled *troubled, enum fatbin_reason reason) {
    size_t modules = 0;
    FOR_EACH (share, &troubled->shares)
        modules += share->reason == reason ? share->modules : 0;
    return modules;
}
