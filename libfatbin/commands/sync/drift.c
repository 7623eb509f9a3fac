#include "commands/sync/drift.h"

#include "commands/add_arch.h"
#include "commands/loop.h"
#include "commands/sync/remember.h"
#include "deliver/roots.h"
#include "report/faulty.h"
#include "report/finding.h"
#include "report/store_findings.h"

#define DRIFTED "drifted"
#define CANNOT_RUN "cannot-run"

bool drift_is_about_gpus(const struct fatbin_finding *finding) {
    return strcmp(finding->name, DRIFTED) == 0 || !drift_is_cured_by_sync(finding);
}

/* A faulty cubin that sync would replace counts as drift too. */
bool drift_is_cured_by_sync(const struct fatbin_finding *finding) {
    return strcmp(finding->name, CANNOT_RUN) != 0 && strcmp(finding->name, FAULTY_PTXAS) != 0;
}

static void add_evidence(const struct gpu_file *file, struct finding *drifted,
                         struct finding *cannot_run) {
    const struct plan *plan = file->plan;
    size_t lacking = 0;
    size_t failing = 0;
    for (size_t i = 0; i < plan->modules.count; i++) {
        bool lacks = false;
        bool fails = false;
        for (size_t j = 0; j < plan->targets->count; j++) {
            struct decision decision = decide(file, i, j);
            lacks |= decision.route != ROUTE_NONE;
            fails |= decision_is_hopeless(&decision);
        }
        lacking += lacks;
        failing += fails;
    }
    const char *gpus = file->policy->tree->target_names;
    if (lacking)
        finding_add_evidence(drifted, "%s: %zu of its %zu modules lack code for %s",
                             file->node->name, lacking, plan->modules.count, gpus);
    if (failing)
        finding_add_evidence(cannot_run, "%s: %zu of its %zu modules cannot run on %s",
                             file->node->name, failing, plan->modules.count, gpus);
}

/* Another root's code serves them, and would go with that root. */
static bool add_unlisted(struct input *input, struct finding *drifted, struct error *error) {
    struct root root = {input, input->sidecar, .is_due = false};
    bool compared = !root.store || root_compare(&root, true, error);
    FOR_EACH (path, &root.unlisted)
        finding_add_evidence(drifted, "%s: the store does not know that it needs its code", *path);
    pool_free(&root.pool);
    return compared;
}

static bool find_drift(struct input *input, struct session *session, struct error *error) {
    struct finding drifted = finding_start(session, DRIFTED, true, error);
    struct finding cannot_run = finding_start(session, CANNOT_RUN, true, error);
    string_list stale = {0};
    drifted.report.summary = "What was asked for no longer holds.";
    drifted.report.effect = FATBIN_EFFECT_SLOWS;
    cannot_run.report.summary =
        "A GPU that was asked for has no code to run, and sync can add none.";
    cannot_run.report.remedy = "'fatpatch check' gives the reasons and their remedies.";
    cannot_run.report.effect = FATBIN_EFFECT_MAY_FAIL;
    FOR_EACH (node, &input->binaries)
        add_evidence(gpu_file_of(*node), &drifted, &cannot_run);
    if (!remember_list_stale(input, &stale, error))
        return false;
    FOR_EACH (path, &stale)
        finding_add_evidence(&drifted, "%s is from a file that has changed or gone", *path);
    return add_unlisted(input, &drifted, error) && finding_finish_if_evident(&cannot_run, input) &&
           finding_finish_if_evident(&drifted, input);
}

struct fatbin_report *drift_find(const char *const *paths, const struct fatbin_options *options) {
    struct fatbin_options planning = *options;
    struct purpose purpose = add_arch_purpose;
    struct session session;
    planning.flags |= FATBIN_DRY_RUN;
    planning.fail_on = FATBIN_FAIL_ON_ANY;
    /* What a store keeps for a reinstall is no part of the request. */
    purpose.examine = NULL;
    if (!loop_open(&session, &purpose, paths, &planning))
        return NULL;
    session.policy.judges_request = true;
    session.counts_only_findings = true;
    loop_step(&session, add_arch_check_options);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session)) {
        loop_for_each(&session, find_drift);
        loop_for_each(&session, store_findings_add);
        loop_for_each(&session, faulty_cubins_report);
    }
    return loop_close(&session);
}
