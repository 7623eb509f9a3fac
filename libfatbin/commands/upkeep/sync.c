/* status and sync: each request in an environment's fatpatch.toml is one more run. */
#include "base/path.h"
#include "commands/add_arch.h"
#include "commands/upkeep/fingerprint.h"
#include "commands/upkeep/requests.h"
#include "commands/upkeep/upkeep.h"
#include "engine/engine.h"
#include "engine/finding.h"
#include "engine/storing.h"
#include "engine/task.h"

static size_t count_lacking(const struct node *binary) {
    const struct plan *plans[] = {task_acts_on(binary) ? &binary->task->plan : NULL,
                                  storing_plan_of(binary)};
    size_t count = 0;
    for (size_t i = 0; i < binary->task->plan.modules.count; i++) {
        bool lacks = false;
        for (size_t j = 0; j < COUNT_OF(plans) * binary->task->plan.targets->count; j++)
            lacks |= plans[j % 2] && plans[j % 2]->modules.items[i].verdicts[j / 2].job;
        count += lacks;
    }
    return count;
}

static bool find_drift(struct input *input, struct run *run, struct error *error) {
    struct finding finding = finding_start(run, "drifted", true, error);
    string_list stale = {0};
    finding.report.summary = "What was asked for no longer holds.";
    finding.report.effect = FATBIN_EFFECT_SLOWS;
    FOR_EACH (binary, &input->binaries) {
        size_t count = count_lacking(*binary);
        if (count)
            finding_add_evidence(&finding, "%s: %zu of its %zu modules lack code for %s",
                                 (*binary)->name, count, (*binary)->task->plan.modules.count,
                                 run->tree.target_names);
    }
    if (!upkeep_list_stale(input, &stale, error))
        return false;
    FOR_EACH (path, &stale)
        finding_add_evidence(&finding, "%s is from a file that has changed or gone", *path);
    return finding_finish_if_evident(&finding, input) && storing_report(input, run, error);
}

static bool find_all_drift(struct run *run, struct error *error) {
    return engine_for_each(run, find_drift, error);
}

static bool is_sync(const struct run *run) {
    return strcmp(run->command->name, "sync") == 0;
}

/* What status finds is told of the environment, once. */
static bool take_findings(struct input *input, const struct fatbin_report *part,
                          struct error *error) {
    bool taken = true;
    for (size_t i = 0; part->input_count && i < part->inputs[0]->finding_count; i++) {
        const struct fatbin_finding *finding = part->inputs[0]->findings[i];
        bool is_new = true;
        FOR_EACH (earlier, &input->findings)
            is_new &= strcmp(finding->name, "drifted") == 0 ||
                      strcmp(finding->name, (*earlier)->name) != 0;
        taken = taken && (!is_new || VECTOR_PUSH(&input->pool, error, &input->findings, finding));
    }
    for (size_t i = 0; taken && part->input_count && !input->unexamined.count &&
                       i < part->inputs[0]->unexamined_count;
         i++) {
        const struct fatbin_unexamined *each = part->inputs[0]->unexamined[i];
        taken = node_add_note(&input->root,
                              pool_format(&input->pool, error, "%s: not examined: %s; %s",
                                          each->path, each->cause, each->remedy),
                              error);
    }
    for (size_t i = 0; taken && part->input_count && i < part->inputs[0]->unexamined_count; i++)
        taken =
            VECTOR_PUSH(&input->pool, error, &input->unexamined, *part->inputs[0]->unexamined[i]);
    return taken;
}

static bool run_requests(struct input *input, struct run *run, struct requests *requests,
                         bool *is_clear, struct error *error) {
    struct command command = add_arch_passes;
    const char *const paths[] = {requests->source ? requests->source : input->source.path, NULL};
    if (!is_sync(run)) {
        command.work = find_all_drift;
        command.examine = NULL;
        command.counts_only_findings = true;
    }
    FOR_EACH (request, &requests->list) {
        struct fatbin_options options = run->tree.options;
        options.output = requests->source ? input->source.path : NULL;
        options.flags |= is_sync(run) ? 0 : FATBIN_DRY_RUN;
        options.fail_on = is_sync(run) ? options.fail_on : FATBIN_FAIL_ON_ANY;
        /* A layer has no store. Its request may be from when NVIDIA's libraries were patched. */
        if (requests->source)
            request->flags &= ~(uint64_t)FATBIN_INCLUDE_NVIDIA;
        const struct fatbin_report *part =
            request_apply(&input->pool, request, &options, error)
                ? engine_run_part(run, &command, paths, &options, error)
                : NULL;
        if (!part || (!is_sync(run) && !take_findings(input, part, error)))
            return false;
        *is_clear &= !part->exit_status;
        if (!is_sync(run) && part->input_count && part->inputs[0]->status)
            input->passed_over = true;
    }
    return true;
}

static bool keep_up(struct input *input, struct run *run, struct error *error) {
    const char *root = input->root.location = path_resolve(&input->pool, input->source.path, error);
    struct requests requests;
    if (!root || !requests_read(&input->pool, root, &requests, error))
        return false;
    if (!requests.list.count)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "name an environment, and run add-arch on it once",
                         "it has no " REQUESTS_NAME " that says what was asked for");
    bool is_clear = true;
    if (is_sync(run))
        return input->passed_over = run_requests(input, run, &requests, &is_clear, error);
    struct fingerprint fingerprint =
        requests.source ? (struct fingerprint){0} : fingerprint_take(root);
    if (fingerprint_is_remembered(run, root, fingerprint))
        return true;
    if (!run_requests(input, run, &requests, &is_clear, error))
        return false;
    if (is_clear && !input->findings.count)
        fingerprint_remember(run, root, fingerprint);
    const char *path = pool_format(&input->pool, error, "%s%s",
                                   input->source.path[0] == '-' ? "./" : "", input->source.path);
    return path && (!input->findings.count ||
                    input_add_step(input, "to make it true again",
                                   (const char *const[]){"fatpatch", "sync", path, NULL}, error));
}

static bool start(struct run *run, struct error *error) {
    FOR_EACH (path, &run->paths) {
        if (!engine_add_input(run, *path, error))
            return false;
    }
    return (run->paths.count || FAIL(error, FATBIN_ERROR_USAGE, "no environment was given")) &&
           engine_for_each(run, keep_up, error);
}

struct fatbin_report *fatbin_drift(const char *const *paths, const struct fatbin_options *options) {
    static const struct command command = {
        .name = "status", .is_all_in_start = true, .start = start};
    return engine_run(&command, paths, options);
}

struct fatbin_report *fatbin_sync(const char *const *paths, const struct fatbin_options *options) {
    static const struct command command = {.name = "sync", .is_all_in_start = true, .start = start};
    return engine_run(&command, paths, options);
}
