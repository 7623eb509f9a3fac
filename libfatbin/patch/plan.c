#include "patch/plan.h"

#include "base/text.h"
#include "compile/options.h"
#include "container/payload.h"
#include "container/ptx.h"
#include "container/selection.h"

#include <inttypes.h>

#define FAIL_IN_MODULE(error, host, container)                                                     \
    FAIL_IN(error, "the module at offset %#" PRIx64, host_offset_of(host, (container)->bytes))

/* Returns true, to end a chain of checks. */
static bool give_up(struct verdict *verdict, enum fatbin_reason reason, const char *detail) {
    verdict->told.outcome = FATBIN_CANNOT;
    verdict->told.reason = reason;
    verdict->told.detail = detail;
    verdict->told.after = verdict->told.before;
    verdict->job = NULL;
    return true;
}

static enum fatbin_reason why_nothing_runs(struct bytes container, unsigned gpu) {
    enum fatbin_reason reason = FATBIN_REASON_NO_PTX;
    struct bytes entries = container_entries(container);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        if (entry.kind == ENTRY_PTX && entry.arch.number <= gpu)
            return FATBIN_REASON_PTX_FOR_ONE_GPU;
        if (entry.kind == ENTRY_PTX)
            reason = FATBIN_REASON_PTX_FOR_NEWER_GPU;
        else if (entry.kind == ENTRY_LTO_IR && reason == FATBIN_REASON_NO_PTX)
            reason = FATBIN_REASON_LTO_IR_ONLY;
    }
    return reason;
}

/* Without a linked cubin, the driver compiles each member and links them again. */
static bool judge_device_link(const struct host *host, unsigned gpu, struct verdict *verdict) {
    verdict->told.before = FATBIN_NEEDS_JIT;
    FOR_EACH (member, &host->containers) {
        struct entry entry;
        if (member->section->role != SECTION_MEMBERS)
            continue;
        if (!select_entry(member->bytes, gpu, &entry))
            verdict->told.before = FATBIN_CANNOT_RUN;
        else if (entry.kind == ENTRY_PTX)
            verdict->told.ptx_size += entry.plain_size;
    }
    return give_up(verdict, FATBIN_REASON_DEVICE_LINK, NULL);
}

static bool judge_ptx(struct pool *pool, struct arch target, struct verdict *verdict,
                      struct error *error) {
    const struct entry *ptx = &verdict->picked;
    struct ptx_header header;
    bool found = false;
    verdict->told.before = ptx->flags & ENTRY_OBFUSCATED ? FATBIN_CANNOT_RUN : FATBIN_NEEDS_JIT;
    verdict->told.ptx_size = ptx->plain_size;
    if (!payload_is_readable(ptx))
        return give_up(verdict, FATBIN_REASON_PTX_UNREADABLE, NULL);
    if (!ptx_read_header(ptx, &header, &found, error))
        return false;
    if (!found)
        return FAIL_DAMAGED(error, "its PTX does not start with .version and .target");

    /* The driver picks by the entry's header, and then fails on the text. */
    if (!arch_ptx_runs_on(header.target, target.number)) {
        verdict->told.before = FATBIN_CANNOT_RUN;
        const char *detail = pool_format(pool, error, ".target %s", arch_name(header.target).text);
        return detail &&
               give_up(verdict,
                       header.target.number > target.number ? FATBIN_REASON_PTX_FOR_NEWER_GPU
                                                            : FATBIN_REASON_PTX_FOR_ONE_GPU,
                       detail);
    }

    struct job *job = verdict->job = POOL_NEW(pool, struct job, 1, error);
    struct bytes unknown;
    if (!job || !options_filter(pool, ptx->options, &job->options, &unknown, error))
        return false;
    if (unknown.size) {
        const char *detail = pool_format(pool, error, "%.*s", TEXT_ARGUMENT(unknown));
        return detail && give_up(verdict, FATBIN_REASON_UNKNOWN_OPTION, detail);
    }
    job->ptx = *ptx;
    job->target = target;
    /* Code that needs its suffix keeps it; and ptxas takes `a` only for `a`. */
    if (header.target.suffix == 'a' || (header.target.suffix && !target.suffix))
        job->target.suffix = header.target.suffix;
    verdict->ptx_version = header.version;
    verdict->told.outcome = FATBIN_WILL_COMPILE;
    verdict->told.reason = FATBIN_REASON_HAS_PTX;
    return true;
}

static bool judge(struct pool *pool, const struct host *host, const struct container *container,
                  struct arch target, struct verdict *verdict, struct error *error) {
    bool runs = select_entry(container->bytes, target.number, &verdict->picked);
    if (runs && verdict->picked.kind == ENTRY_CUBIN)
        return true;
    if (container->linkage == FATBIN_DEVICE_LINK)
        return judge_device_link(host, target.number, verdict);
    if (runs)
        return judge_ptx(pool, target, verdict, error);
    verdict->told.before = FATBIN_CANNOT_RUN;
    return give_up(verdict, why_nothing_runs(container->bytes, target.number), NULL);
}

/* An obstacle of the whole file comes first: nothing else matters until it is gone. */
static void apply_obstacles(struct plan *plan, const struct host *host) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            const struct obstacle *own = &module->container->obstacle;
            if (host->obstacle.present && verdict->told.outcome != FATBIN_ALREADY_SERVED &&
                verdict->told.reason != FATBIN_REASON_NO_PTX)
                give_up(verdict, host->obstacle.reason, host->obstacle.detail);
            else if (own->present && verdict->job)
                give_up(verdict, own->reason, own->detail);
        }
    }
}

bool plan_for_driver(struct plan *plan, struct binary *binary, const arch_list *targets,
                     struct error *error) {
    struct host *host = &binary->host;
    plan->targets = targets;
    FOR_EACH (container, &host->containers) {
        if (!container->is_module)
            continue;
        struct module module = {container,
                                POOL_NEW(&plan->pool, struct verdict, targets->count, error)};
        if (!module.verdicts || !VECTOR_PUSH(&plan->pool, error, &plan->modules, module))
            return false;
        for (size_t i = 0; i < targets->count; i++) {
            if (!judge(&plan->pool, host, container, targets->items[i], &module.verdicts[i], error))
                return FAIL_IN_MODULE(error, host, container);
        }
    }
    apply_obstacles(plan, host);
    if (!plan_has(plan, FATBIN_WILL_COMPILE))
        return true;

    /* A sealed file is patched from its original, which is known to have had room. */
    bool sealed;
    if (!binary_is_sealed(binary, &sealed, error) || (!sealed && !host_prepare(host, error)))
        return false;
    apply_obstacles(plan, host);
    return true;
}

/* A cubin for a lower target may run on this one too, as sm_120's does on sm_121. */
static struct job *job_to_share(const struct module *module, size_t target) {
    const struct job *wanted = module->verdicts[target].job;
    for (size_t i = 0; i < target; i++) {
        struct job *job = module->verdicts[i].job;
        if (job && job->ptx.whole.data == wanted->ptx.whole.data &&
            arch_sass_runs_on(job->target, wanted->target.number))
            return job;
    }
    return NULL;
}

static bool choose_ptxas(struct pool *pool, struct verdict *verdict,
                         const struct toolchains *toolchains, struct error *error) {
    struct job *job = verdict->job;
    struct ptxas *ptxas = toolchains_choose(toolchains, job->target, verdict->ptx_version);
    job->ptxas = ptxas;
    if (ptxas)
        return ptxas_adopt(ptxas, error);
    if (!toolchains_choose(toolchains, job->target, 0)) {
        toolchains_explain_missing(toolchains, job->target, error);
        return false;
    }
    const char *package = ptxas_package_for(job->target, verdict->ptx_version);
    const char *detail = pool_format(
        pool, error, "PTX %u.%u%s%s", verdict->ptx_version / 100, verdict->ptx_version % 100,
        package ? ": pip install --upgrade " : "", package ? package : "");
    return detail && give_up(verdict, FATBIN_REASON_PTX_TOO_NEW, detail);
}

bool plan_toolchains(struct plan *plan, const struct toolchains *toolchains, struct error *error) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            struct job *shared = verdict->job ? job_to_share(module, i) : NULL;
            if (shared)
                verdict->job = shared;
            else if (verdict->job && !choose_ptxas(&plan->pool, verdict, toolchains, error))
                return false;
        }
    }
    return true;
}

bool plan_settle(struct plan *plan, const struct host *host, struct error *error) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct verdict *verdict = &module->verdicts[i];
            if (!verdict->job)
                continue;
            const struct job_result *result = &verdict->job->result;
            if (result->state == JOB_FAILED) {
                error_set(error, result->status, "%s", result->message);
                return FAIL_IN_MODULE(error, host, module->container);
            }
            if (result->state == JOB_REFUSED)
                give_up(verdict, FATBIN_REASON_PTXAS_REFUSED, result->message);
            else if (result->state != JOB_WAITING)
                verdict->told.outcome =
                    result->state == JOB_CACHED ? FATBIN_CACHED : FATBIN_COMPILED;
        }
    }
    return true;
}

bool plan_has(const struct plan *plan, enum fatbin_outcome outcome) {
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            if (module->verdicts[i].told.outcome == outcome)
                return true;
        }
    }
    return false;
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
            const struct verdict *verdict = &module->verdicts[i];
            unsigned for_gpu = arch_first_driver(plan->targets->items[i].number);
            unsigned for_code = patched && verdict->job && verdict->job->ptxas
                                    ? driver_for_cuda(verdict->job->ptxas->version.major)
                                    : entry_oldest_driver(&verdict->picked);
            driver = MAX(driver, MAX(for_gpu, for_code));
        }
    }
    return driver;
}
