#include "decide/empty_kernels.h"

#include "base/parallel.h"
#include "fatbin/nature.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "fatbin/selection.h"

enum {
    /* Each thread holds one module's PTX, which can be over 100 MB. */
    THREAD_LIMIT = 4,
    LARGEST_EMPTY_KERNEL = 256,
};

struct search {
    const struct plan *plan;
    struct pool *pools; /* For each module. */
};

/* Thrust has kernels that do nothing by design. Their machine code is as short as it can be. */
static bool find_real_bodies(struct pool *pool, struct bytes fatbin, unsigned gpu,
                             symbol_list *real, bool *has_cubins, struct error *error) {
    struct entry_cursor entries = entries_of(fatbin);
    for (struct entry entry; entry_take(&entries, &entry);) {
        symbol_list symbols = {0};
        if (entry.kind == ENTRY_CUBIN && !symbols_of_entry(pool, &entry, &symbols, error))
            return false;
        FOR_EACH (symbol, &symbols) {
            if (symbol->size > LARGEST_EMPTY_KERNEL && !VECTOR_PUSH(pool, error, real, *symbol))
                return false;
        }
        *has_cubins |= symbols.count && entry.arch.number != gpu;
    }
    symbols_sort(real);
    return true;
}

static bool search_fatbin(struct pool *pool, struct bytes fatbin, unsigned gpu, string_list *names,
                          struct error *error) {
    struct entry ptx;
    if (!select_ptx(fatbin, gpu, &ptx) || !payload_is_readable(&ptx))
        return true;
    struct pool scratch = {0};
    struct bytes text;
    string_list empty = {0};
    symbol_list real = {0};
    bool has_cubins = false;
    bool searched =
        ptx_read(&scratch, &ptx, &text, error) &&
        ptx_list_empty_kernels(pool, text, &empty, error) &&
        (!empty.count || find_real_bodies(&scratch, fatbin, gpu, &real, &has_cubins, error));
    FOR_EACH (name, &empty)
        searched = searched && ((has_cubins && !symbols_have(&real, *name)) ||
                                VECTOR_PUSH(pool, error, names, *name));
    pool_free(&scratch);
    /* Compiling it, or verify, tells of damage. */
    return searched || error_is_the_inputs(error);
}

static bool rests_on_ptx(const struct verdict *verdict) {
    return verdict->job || verdict->is_own_cubin || verdict->report.before == FATBIN_NEEDS_JIT;
}

static bool search_module(void *context, size_t index, struct error *error) {
    const struct search *search = context;
    const struct module *module = &search->plan->modules.items[index];
    const struct fatbin *fatbin = module->fatbin;
    struct pool *pool = &search->pools[index];
    for (size_t i = 0; i < search->plan->targets->count; i++) {
        struct verdict *verdict = &module->verdicts[i];
        unsigned gpu = verdict->is_own_cubin ? verdict->picked.arch.number
                                             : search->plan->targets->items[i].number;
        string_list names = {0};
        if (module->is_unused || !rests_on_ptx(verdict))
            continue;
        bool searched = search_fatbin(pool, fatbin->bytes, gpu, &names, error);
        FOR_EACH (member, &fatbin->members)
            searched = searched && search_fatbin(pool, (*member)->bytes, gpu, &names, error);
        if (!searched)
            return false;
        verdict->report.empty_kernel_count = names.count;
        verdict->report.empty_kernels = names.items;
    }
    return true;
}

bool empty_kernels_find(struct plan *plan, unsigned threads, struct error *error) {
    struct pool scratch = {0};
    struct search search = {plan, POOL_NEW(&scratch, struct pool, plan->modules.count, error)};
    bool found = search.pools && parallel_for(plan->modules.count, MIN(threads, THREAD_LIMIT),
                                              search_module, &search, error);
    for (size_t i = 0; search.pools && i < plan->modules.count; i++)
        pool_merge(&plan->pool, &search.pools[i]);
    pool_free(&scratch);
    return found;
}
