/* Dropping GPU code, as a list of passes. */
#include "rewrite/prune.h"

#include "commands/loop.h"
#include "deliver/write.h"
#include "fatbin/products.h"

/* A slip here would drop all that the real GPU needs, and no ptxas is there to refuse it. */
static bool start(struct session *session, struct error *error) {
    if (!session_require_gpus(session, error))
        return false;
    FOR_EACH (gpu, &session->tree.targets) {
        if (!arch_is_known(gpu->number))
            return FAIL_WITH(
                error, FATBIN_ERROR_USAGE, "check --keep, or upgrade fatpatch if the GPU is new",
                "%s is no GPU that fatpatch knows, so nothing was pruned", arch_name(*gpu).text);
    }
    return true;
}

static bool examine(struct gpu_file *file, struct session *session, struct error *error) {
    struct node *node = file->node;
    struct task *task = file->task;
    struct pool *pool = &task->plan.pool;
    if (node->action == FATBIN_EXCLUDED || task->state)
        return true;
    struct prune_plan *plan = POOL_NEW(pool, struct prune_plan, 1, error);
    struct fatbin_pruning *report = plan ? POOL_NEW(pool, struct fatbin_pruning, 1, error) : NULL;
    if (!report)
        return false;
    bool drops_all = session_has_flag(session, FATBIN_DROP_PTX);
    bool drops_old = session_has_flag(session, FATBIN_DROP_OLD_PTX);
    plan->choice = (struct prune_choice){&session->tree.targets, drops_all || drops_old,
                                         .with_ptx = &session->policy.asked.with_ptx,
                                         .keeps_newest_ptx = drops_old};
    plan->binary = &task->binary;
    if (!prune_make_plan(pool, plan, error))
        return false;
    const struct obstacle *obstacle = &task->binary.object.obstacle;
    *report = (struct fatbin_pruning){plan->dropped_size, plan->left_size,
                                      obstacle->present && plan->left_size, obstacle->reason,
                                      .detail = obstacle->detail};
    if (!prune_name_lost_gpus(pool, plan, &report->lost_gpus, error))
        return false;
    if (plan->dropped_size && (matches_any(&task->matches) || matches_any(&task->other_matches)))
        *report = (struct fatbin_pruning){0, plan->dropped_size + plan->left_size, true,
                                          .reason = FATBIN_REASON_IN_STORE};
    task->state = plan;
    task->pruning = report;
    return !plan->is_too_little ||
           node_add_note(
               node, "left as it is, since the code that could go is too little to make it smaller",
               error);
}

static bool loses_code(const struct gpu_file *file) {
    return file->task->pruning && file->task->pruning->dropped_size;
}

static bool drop_code(struct gpu_file *file, const char *scratch_directory, struct draft *draft,
                      struct error *error) {
    return prune_apply(file->task->state, scratch_directory, file->policy->tree->monitor, draft,
                       &file->task->result_digest, error);
}

static bool check(struct input *input, struct session *session, struct error *error) {
    if (!input->source.output_dir && !format_is_package(input->root.format) &&
        input->binaries.count && !session_has_flag(session, FATBIN_DRY_RUN) &&
        !session_has_flag(session, FATBIN_CONFIRMED))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give --yes, or write a copy with -o",
                         "pruning in place cannot be undone");
    return write_check(input, session, error);
}

struct fatbin_report *fatbin_prune(const char *const *paths, const struct fatbin_options *options) {
    static const struct change change = {"GPU code that the chosen GPUs never run was removed.",
                                         loses_code, drop_code};
    static const struct purpose purpose = {"prune", AIM_PRUNE, &change, .examine = examine};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_step(&session, start);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session)) {
        loop_for_each(&session, check);
        loop_write(&session);
    }
    return loop_close(&session);
}
