#include "commands/faulty.h"

#include "engine/finding.h"
#include "engine/storing.h"
#include "engine/task.h"
#include "rewrite/judge.h"

/* A binary's cubins from a faulty ptxas, in the file and in its store. */
struct faulty_cubins {
    struct pool *pool;
    const arch_list *targets; /* Only cubins that run on one of these count, unless it is empty. */
    size_t count;
    struct arch arch; /* These two are of the first. */
    struct ptxas_version ptxas;
    arch_list arches;
};

static bool note_cubin(struct faulty_cubins *found, struct arch arch, struct ptxas_version ptxas,
                       struct error *error) {
    bool runs = !found->targets->count;
    FOR_EACH (target, found->targets)
        runs |= arch_sass_runs_on(arch, target->number);
    if (!runs || !ptxas_fault(ptxas, arch))
        return true;
    if (!found->count++) {
        found->arch = arch;
        found->ptxas = ptxas;
    }
    FOR_EACH (known, &found->arches) {
        if (arch_compare(*known, arch) == 0)
            return true;
    }
    return VECTOR_PUSH(found->pool, error, &found->arches, arch);
}

static bool find_cubins(const struct task *task, struct faulty_cubins *found, struct error *error) {
    FOR_EACH (addition, &task->binary.record.additions) {
        if (!note_cubin(found, addition->arch, addition->ptxas, error))
            return false;
    }
    for (size_t i = 0; task->storing && i < task->storing->holdings.count; i++) {
        const struct holding *holding = &task->storing->holdings.modules[i];
        for (size_t j = 0; holding->file && j < holding->found->cubin_count; j++) {
            const struct sidecar_cubin *cubin =
                sidecar_cubins(holding->file->entry) + holding->found->first_cubin + j;
            struct ptxas_version ptxas = {cubin->ptxas_major, cubin->ptxas_minor,
                                          cubin->ptxas_patch};
            if (!note_cubin(found, (struct arch){cubin->gpu, (char)cubin->suffix}, ptxas, error))
                return false;
        }
    }
    return true;
}

static bool has_replacement(const struct task *task, struct plan *plan) {
    bool has = false;
    for (size_t i = 0; i < plan->modules.count; i++) {
        for (size_t j = 0; j < plan->targets->count; j++) {
            struct verdict *verdict = &plan->modules.items[i].verdicts[j];
            if (task->storing)
                holdings_apply(&task->storing->holdings.modules[i], plan->targets->items[j], 0,
                               verdict);
            has |= verdict->report.reason == FATBIN_REASON_FAULTY_PTXAS;
        }
    }
    return has;
}

/* It plans as add-arch would, which may know of a driver that this command does not assume. */
bool faulty_cubins_examine(struct node *binary, struct run *run, struct error *error) {
    struct task *task = binary->task;
    struct plan plan = {0};
    struct faulty_cubins found = {&plan.pool, &run->tree.targets, .count = 0};
    bool planned = find_cubins(task, &found, error);
    if (planned && found.count) {
        struct plan_request request = {
            .targets = &found.arches,
            .driver = task_driver(run, task_is_in_place(binary->input)),
            .driver_is_assumed = !run->tree.options.oldest_driver,
            .allow_retarget = true,
            .allow_lowering = true,
            .only_read = true,
            .is_for_sidecar = true,
            .with_unloaded = run->command->reads_all_fatbins,
        };
        planned = plan_for_driver(&plan, &task->binary, &request, error);
        task->has_untrusted_cubin = planned && has_replacement(task, &plan);
    }
    pool_free(&plan.pool);
    FOR_EACH (module, &task->plan.modules) {
        for (size_t i = 0; !task->has_untrusted_cubin && i < task->plan.targets->count; i++) {
            if (module->verdicts[i].report.reason == FATBIN_REASON_FAULTY_PTXAS)
                verdict_keep_own_cubin(&module->verdicts[i]);
        }
    }
    return planned;
}

bool faulty_cubins_report(struct input *input, struct run *run, struct error *error) {
    struct finding finding = finding_start(run, "faulty-ptxas", false, error);
    FOR_EACH (each, &input->binaries) {
        const struct node *binary = *each;
        struct faulty_cubins found = {&input->pool, &run->tree.targets, .count = 0};
        if (!binary->excluded && !find_cubins(binary->task, &found, error))
            return false;
        if (!found.count)
            continue;
        finding.report.is_fault |= binary->task->has_untrusted_cubin &&
                                   run->tree.options.fail_on != FATBIN_FAIL_ON_CANNOT_RUN;
        finding_add_evidence(
            &finding, "%s: %zu cubin%s, such as for %s by ptxas %u.%u.%u, which %s", binary->name,
            found.count, found.count == 1 ? "" : "s", arch_name(found.arch).text, found.ptxas.major,
            found.ptxas.minor, found.ptxas.patch, ptxas_fault(found.ptxas, found.arch));
    }
    finding.report.summary =
        "fatpatch added code from a release of ptxas that can give wrong results.";
    finding.report.remedy =
        finding.report.is_fault
            ? "Run add-arch again for those GPUs, which replaces that code."
            : "No better release suits both this driver and this code. After an upgrade of the "
              "driver, run add-arch again.";
    return finding_finish_if_evident(&finding, input);
}
