#include "report/faulty.h"

#include "report/finding.h"

static bool add_if_faulty(struct pool *pool, arch_list *arches, struct arch arch,
                          struct ptxas_version ptxas, struct error *error) {
    FOR_EACH (known, arches) {
        if (arch_compare(*known, arch) == 0)
            return true;
    }
    return !ptxas_fault(ptxas, arch) || VECTOR_PUSH(pool, error, arches, arch);
}

static bool add_stored(struct pool *pool, arch_list *arches, const struct matches *matches,
                       struct error *error) {
    FOR_EACH (match, &matches->modules) {
        FOR_EACH (cubin, &match->cubins) {
            if (!add_if_faulty(pool, arches, cubin_arch(cubin->note), cubin_ptxas(cubin->note),
                               error))
                return false;
        }
    }
    return true;
}

static bool list_faulty_arches(struct task *task, arch_list *arches, struct error *error) {
    struct pool *pool = &task->plan.pool;
    FOR_EACH (addition, &task->binary.record.additions) {
        if (!add_if_faulty(pool, arches, addition->arch, addition->ptxas, error))
            return false;
    }
    return add_stored(pool, arches, &task->matches, error) &&
           add_stored(pool, arches, &task->other_matches, error);
}

/* The file is judged once more, for the GPUs that those cubins are for. */
bool faulty_cubins_examine(struct gpu_file *file, struct session *session, struct error *error) {
    struct task *task = file->task;
    if (session->tree.targets.count || task->plan_of_faulty)
        return true;
    arch_list *arches = POOL_NEW(&task->plan.pool, arch_list, 1, error);
    if (!arches || !list_faulty_arches(task, arches, error))
        return false;
    if (!arches->count)
        return true;
    struct plan *plan = POOL_NEW(&task->plan.pool, struct plan, 1, error);
    if (!plan)
        return false;
    struct plan_request request = task_request(file->policy, file->key);
    request.targets = arches;
    request.allow_retarget = request.allow_lowering = request.only_read = true;
    bool planned = plan_make(plan, &task->binary, &request, error);
    pool_merge(&task->plan.pool, &plan->pool);
    task->plan_of_faulty = plan;
    return planned;
}

static void add_evidence(struct finding *finding, const struct gpu_file *file) {
    struct decision example = {0};
    size_t count = 0;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (!(faults_of_ptxas(decision.made_with, decision.ours) & ~decision.verdict->avoided))
            continue;
        finding->report.is_fault |= decision.is_untrusted;
        if (decision.is_untrusted &&
            demand_way_out(verdict_demand_for(decision.verdict, decision.ours)))
            finding->report.remedy =
                "No sound release suits this driver. Upgrade it to 580 or later, and run add-arch "
                "again; or take that code out with 'fatpatch restore'.";
        example = count++ ? example : decision;
    }
    struct ptxas_version ptxas = example.made_with;
    if (count)
        finding_add_evidence(finding, "%s: %zu cubin%s, such as for %s by ptxas %u.%u.%u, which %s",
                             file->node->name, count, count == 1 ? "" : "s",
                             arch_name(example.ours).text, ptxas.major, ptxas.minor, ptxas.patch,
                             ptxas_fault(ptxas, example.ours));
}

bool faulty_cubins_report(struct input *input, struct session *session, struct error *error) {
    struct finding finding = finding_start(session, FAULTY_PTXAS, false, error);
    FOR_EACH (node, &input->binaries) {
        struct gpu_file file = *gpu_file_of(*node);
        if (file.task->plan_of_faulty)
            file.plan = file.task->plan_of_faulty;
        if (!(*node)->excluded && ((*node)->is_patched || file.task->matches.sidecar))
            add_evidence(&finding, &file);
    }
    finding.report.summary =
        "fatpatch added code from a release of ptxas that can give wrong results.";
    if (!finding.report.remedy)
        finding.report.remedy = finding.report.is_fault
                                    ? "Run add-arch again for those GPUs, which replaces that code."
                                    : "No better release suits both this GPU and this code.";
    finding.report.is_fault &= session->tree.options.fail_on != FATBIN_FAIL_ON_CANNOT_RUN;
    return finding_finish_if_evident(&finding, input);
}
