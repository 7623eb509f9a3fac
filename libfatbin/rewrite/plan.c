#include "rewrite/plan.h"

#include "compile/linkers.h"
#include "fatbin/nature.h"
#include "fatbin/selection.h"
#include "rewrite/empty_kernels.h"
#include "rewrite/judge.h"
#include "rewrite/variants.h"

/* An obstacle of the whole file comes first: nothing else matters until it is gone. */
static void apply_obstacles(struct plan *plan, const struct object *object) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            const struct obstacle *own = &module->fatbin->obstacle;
            if (object->obstacle.present && verdict->report.outcome != FATBIN_ALREADY_SERVED &&
                verdict->report.reason != FATBIN_REASON_NO_PTX &&
                verdict->report.reason != FATBIN_REASON_LACKS_INSTRUCTION &&
                verdict->report.reason != FATBIN_REASON_GPU_DROPPED &&
                reason_matters(verdict->report.reason) &&
                verdict->report.reason != FATBIN_REASON_PERHAPS_VARIANT)
                verdict_give_up(verdict, object->obstacle.reason, object->obstacle.detail);
            else if (own->present && verdict->job)
                verdict_give_up(verdict, own->reason, own->detail);
        }
    }
}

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
                verdict->report.reason == FATBIN_REASON_VARIANT ||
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

bool plan_for_driver(struct plan *plan, struct binary *binary, const struct plan_request *request,
                     struct error *error) {
    struct object *object = &binary->object;
    const arch_list *targets = plan->targets = request->targets;
    struct verdict *all_members = POOL_NEW(&plan->pool, struct verdict, targets->count, error);
    struct verdict *unused =
        POOL_NEW(&plan->pool, struct verdict, object->fatbins.count * targets->count, error);
    if (!all_members || !unused || (needs_ids(binary, request) && !binary_prove(binary, error)))
        return false;
    FOR_EACH (fatbin, &object->fatbins) {
        if (!fatbin->is_module && !(fatbin->is_unloaded && request->with_unloaded))
            continue;
        struct module module = {fatbin, unused};
        unused += targets->count;
        if (!VECTOR_PUSH(&plan->pool, error, &plan->modules, module))
            return false;
        for (size_t i = 0; i < targets->count; i++) {
            if (!judge_module(&plan->pool, request, binary, fatbin, targets->items[i],
                              &all_members[i], &module.verdicts[i], error))
                return FAIL_IN_MODULE(error, object, fatbin);
        }
    }
    variants_mark(plan, request->nvidias);
    bool reads_ptx = request->finds_empty_kernels && !request->only_read &&
                     (request->only_planned || plan_has(plan, FATBIN_WILL_COMPILE));
    if (!excuse_empty_modules(plan, object, error) ||
        (request->with_ptx && !demand_ptx(plan, request->with_ptx, error)) ||
        (reads_ptx && !empty_kernels_find(plan, binary->object_options.threads, error)))
        return false;
    if (request->is_for_sidecar)
        return true;
    if (plan_has(plan, FATBIN_WILL_COMPILE) && !binary_prove(binary, error))
        return false;
    apply_obstacles(plan, object);
    if (request->only_read || !plan_has(plan, FATBIN_WILL_COMPILE))
        return true;

    /* A sealed file is patched from its original, which is known to have had room. */
    bool sealed;
    if (!binary_is_sealed(binary, &sealed, error) ||
        (!sealed && !object_plan_growth(object, !request->only_planned, error)))
        return false;
    apply_obstacles(plan, object);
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

static bool choose_ptxas(struct verdict *verdict, struct toolchains *toolchains,
                         struct error *error) {
    struct job *job = verdict->job;
    struct choice choice;
    if (!ptxas_choose(toolchains, verdict_demand(verdict), &choice, error))
        return false;
    if (!choice.ptxas)
        return verdict_give_up(verdict, choice.reason, choice.detail);
    /* A named ptxas may be any, but it does not replace one faulty cubin by another. */
    if (verdict->is_own_cubin && !demand_trusts(verdict_demand(verdict), choice.ptxas->version)) {
        verdict_keep_own_cubin(verdict);
        return true;
    }
    job->ptxas = choice.ptxas;
    FOR_EACH (input, &job->inputs) {
        if (input->job)
            input->job->ptxas = choice.ptxas;
    }
    return true;
}

bool plan_toolchains(struct plan *plan, struct toolchains *toolchains, struct error *error) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            struct job *shared = verdict->job ? job_to_share(module, i) : NULL;
            if (shared)
                verdict->job = shared;
            else if (verdict->job && !choose_ptxas(verdict, toolchains, error))
                return false;
        }
    }
    return true;
}

static enum fatbin_reason why_refused(const struct job *job) {
    FOR_EACH (input, &job->inputs) {
        if (input->job && input->job->result.state == JOB_REFUSED)
            return FATBIN_REASON_PTXAS_REFUSED;
    }
    return job->mode == JOB_LINK ? FATBIN_REASON_LINK_REFUSED : FATBIN_REASON_PTXAS_REFUSED;
}

bool plan_take_results(struct plan *plan, const struct object *object, struct error *error) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            if (!verdict->job)
                continue;
            const struct job_result *result = &verdict->job->result;
            if (result->state == JOB_FAILED)
                return job_fail(verdict->job, error) ||
                       FAIL_IN_MODULE(error, object, module->fatbin);
            if (result->state == JOB_REFUSED)
                verdict_give_up(verdict, why_refused(verdict->job), result->message);
            else if (result->state != JOB_WAITING)
                verdict->report.outcome =
                    result->state == JOB_CACHED ? FATBIN_CACHED : FATBIN_COMPILED;
        }
    }
    return true;
}

bool plan_has(const struct plan *plan, enum fatbin_outcome outcome) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            if (module->verdicts[i].report.outcome == outcome)
                return true;
        }
    }
    return false;
}

bool plan_gains_code(const struct plan *plan) {
    return plan_has(plan, FATBIN_WILL_COMPILE) || plan_has(plan, FATBIN_COMPILED) ||
           plan_has(plan, FATBIN_CACHED);
}

void plan_give_up(struct plan *plan, enum fatbin_reason reason, const char *detail) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            if (module->verdicts[i].job)
                verdict_give_up(&module->verdicts[i], reason, detail);
        }
    }
}

struct job *plan_own_job(const struct module *module, size_t target) {
    struct job *job = module->verdicts[target].job;
    for (size_t i = 0; i < target; i++) {
        if (module->verdicts[i].job == job)
            return NULL;
    }
    return job;
}

unsigned plan_oldest_driver(const struct plan *plan, bool patched) {
    unsigned driver = 0;
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            const struct verdict *verdict = module->verdicts[i].for_sidecar
                                                ? module->verdicts[i].for_sidecar
                                                : &module->verdicts[i];
            unsigned for_gpu = arch_first_driver(plan->targets->items[i].number);
            unsigned for_code = patched && verdict->job && verdict->job->ptxas
                                    ? driver_for_cuda(verdict->job->ptxas->version.major)
                                    : entry_oldest_driver(&verdict->picked);
            driver = MAX(driver, MAX(for_gpu, for_code));
        }
    }
    return driver;
}
