#include "decide/plan.h"

#include "decide/empty_kernels.h"
#include "decide/judge.h"
#include "decide/variants.h"
#include "fatbin/nature.h"
#include "fatbin/selection.h"

/* Judging asks the record, by a module's id, about our cubins. Only a run that adds code can do
 * without, where they are for this very GPU and sound. */
static bool needs_ids(const struct binary *binary, const struct plan_request *request) {
    FOR_EACH (addition, &binary->record.additions) {
        FOR_EACH (target, request->targets) {
            if (arch_sass_runs_on(addition->arch, target->number) &&
                (addition->arch.number < target->number ||
                 ptxas_fault(addition->ptxas, addition->arch) ||
                 (request->finds_empty_kernels && request->only_planned)))
                return true;
        }
    }
    return false;
}

/* It comes after the variants, of which cuFFT has thousands that need not be read. An empty link
 * says nothing of its members. */
static bool excuse_empty_modules(struct plan *plan, const struct object *object,
                                 struct error *error) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            bool is_empty = false;
            if (verdict->report.outcome != FATBIN_CANNOT ||
                reason_has(verdict->report.reason, REASON_IS_VARIANT) ||
                module->fatbin->linkage == FATBIN_DEVICE_LINK)
                continue;
            if (!nature_is_empty(module->fatbin->bytes, &is_empty, error))
                return FAIL_IN_MODULE(error, object, module->fatbin);
            if (is_empty)
                verdict_give_up(verdict, FATBIN_REASON_EMPTY, NULL);
        }
    }
    return true;
}

static bool has_ptx_for(const struct fatbin *fatbin, struct arch wanted) {
    struct entry ptx;
    bool has_ptx =
        select_ptx(fatbin->bytes, wanted.number, &ptx) && ptx.arch.number == wanted.number;
    bool members_have = fatbin->members.count > 0;
    /* cudadevrt is a member with cubins for every GPU and PTX for the last. */
    FOR_EACH (member, &fatbin->members)
        members_have &=
            select_ptx((*member)->bytes, wanted.number, &ptx) && ptx.arch.number >= wanted.number;
    return has_ptx || members_have;
}

static bool is_among(const arch_list *list, struct arch arch) {
    FOR_EACH (each, list) {
        if (arch_compare(*each, arch) == 0)
            return true;
    }
    return false;
}

static bool demand_ptx(struct plan *plan, const arch_list *with_ptx, struct error *error) {
    for (size_t i = 0; i < plan->targets->count; i++) {
        struct arch target = plan->targets->items[i];
        FOR_EACH (module, &plan->modules) {
            struct verdict *verdict = &module->verdicts[i];
            bool is_empty;
            if (!is_among(with_ptx, target) || verdict->report.outcome != FATBIN_ALREADY_SERVED ||
                has_ptx_for(module->fatbin, target))
                continue;
            if (!nature_is_empty(module->fatbin->bytes, &is_empty, error))
                return false;

            if (!is_empty || module->fatbin->members.count)
                verdict_give_up(verdict, FATBIN_REASON_PTX_MISSING, NULL);
        }
    }
    return true;
}

static bool have_same_sources(const struct job *a, const struct job *b) {
    for (size_t i = 0; i < a->inputs.count; i++) {
        if (!entry_is_same(&a->inputs.items[i].entry, &b->inputs.items[i].entry))
            return false;
    }
    /* What lowering lets through for one target, it need not for the next. */
    return entry_is_same(&a->ptx, &b->ptx) && arch_compare(a->ptx_target, b->ptx_target) == 0;
}

/* A cubin for a lower target may run on this one too, as sm_120's does on sm_121. */
static struct job *job_to_share(const struct module *module, size_t target) {
    const struct job *wanted = module->verdicts[target].job;
    for (size_t i = 0; i < target; i++) {
        struct job *job = module->verdicts[i].job;
        if (job && have_same_sources(job, wanted) &&
            (module->verdicts[target].is_own_cubin
                 ? arch_compare(job->target, wanted->target) == 0
                 : arch_sass_runs_on(job->target, wanted->target.number)))
            return job;
    }
    return NULL;
}

static void share_jobs(struct plan *plan) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 1; i < plan->targets->count; i++) {
            struct job *shared = module->verdicts[i].job ? job_to_share(module, i) : NULL;
            if (shared)
                module->verdicts[i].job = shared;
        }
    }
}

/* To link a module, the driver reads all its members. One alone says little, since a small one may
 * share a page or its content with another module. */
static bool is_used(const struct usage *usage, const struct fatbin *fatbin) {
    uint64_t all = 0;
    uint64_t read = 0;
    FOR_EACH (member, &fatbin->members) {
        struct used_module module = usage_describe((*member)->bytes);
        all += module.ptx_size;
        read += usage_has(usage, module.name) ? module.ptx_size : 0;
    }
    return 2 * read > all || usage_has(usage, usage_describe(fatbin->bytes).name);
}

static void mark_unused(struct plan *plan, const struct usage *usage) {
    FOR_EACH (module, &plan->modules) {
        bool lacks_code = false;
        for (size_t i = 0; i < plan->targets->count; i++)
            lacks_code |= module->verdicts[i].report.outcome != FATBIN_ALREADY_SERVED;
        module->is_unused = lacks_code && !is_used(usage, module->fatbin);
    }
}

static bool judge_modules(struct plan *plan, const struct binary *binary,
                          const struct plan_request *request, struct error *error) {
    const struct object *object = &binary->object;
    const arch_list *targets = plan->targets;
    struct verdict *all_members = POOL_NEW(&plan->pool, struct verdict, targets->count, error);
    struct verdict *unused =
        POOL_NEW(&plan->pool, struct verdict, object->fatbins.count * targets->count, error);
    if (!all_members || !unused)
        return false;
    FOR_EACH (fatbin, &object->fatbins) {
        if (!fatbin->is_module && !(fatbin->is_unloaded && request->with_unloaded))
            continue;
        struct module module = {.fatbin = fatbin, .verdicts = unused};
        unused += targets->count;
        if (!VECTOR_PUSH(&plan->pool, error, &plan->modules, module))
            return false;
        for (size_t i = 0; i < targets->count; i++) {
            if (!judge_module(&plan->pool, request, binary, fatbin, targets->items[i],
                              &all_members[i], &module.verdicts[i], error))
                return FAIL_IN_MODULE(error, object, fatbin);
        }
    }
    return true;
}

bool plan_make(struct plan *plan, struct binary *binary, const struct plan_request *request,
               struct error *error) {
    plan->targets = request->targets;
    if (needs_ids(binary, request) && !binary_prove(binary, error))
        return false;
    if (!judge_modules(plan, binary, request, error))
        return false;
    if (!variants_mark(plan, request->nvidias, error) ||
        !excuse_empty_modules(plan, &binary->object, error))
        return false;
    if (request->with_ptx && !demand_ptx(plan, request->with_ptx, error))
        return false;
    share_jobs(plan);
    if (request->usage)
        mark_unused(plan, request->usage);
    if (!request->finds_empty_kernels || request->only_read)
        return true;
    if (!request->only_planned && !plan_has_job(plan))
        return true;
    return empty_kernels_find(plan, binary->object_options.threads, error);
}

bool plan_has_job(const struct plan *plan) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            if (module->verdicts[i].job)
                return true;
        }
    }
    return false;
}
