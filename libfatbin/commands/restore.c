/* Undoes add-arch. */
#include "commands/loop.h"
#include "commands/sync/remember.h"
#include "deliver/changes.h"
#include "deliver/store.h"
#include "deliver/write.h"
#include "report/finding.h"
#include "rewrite/original.h"

static bool check_state(enum original_state state, struct error *error) {
    if (state == ORIGINAL_PRUNED)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "install it again",
                         "it was pruned, which cannot be undone");
    return state == ORIGINAL_ITSELF || state == ORIGINAL_RECOVERABLE ||
           FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "install it again to get the original",
                     "another tool, such as strip, patchelf or an installer, has changed it since "
                     "it was patched, so it was left as it is");
}

/* Refusing here, before anything is written, lets the other files of a directory go on. Whether an
 * archive is a package is certain only at its end. */
static bool examine(struct gpu_file *file, struct session *session, struct error *error) {
    struct node *node = file->node;
    (void)session;
    struct task *task = gpu_file_of(node)->task;
    if (node->action == FATBIN_EXCLUDED)
        return true;
    enum original_state *state = task->state =
        POOL_NEW(&task->plan.pool, enum original_state, 1, error);
    if (!state || !original_check(&task->binary, state, error) ||
        (node->is_on_disk && !check_state(*state, error)))
        return false;
    node->result_digest = task->result_digest = task->binary.record.original_digest;
    node->result_size = task->binary.record.original_size;
    return true;
}

static bool is_patched(const struct gpu_file *file) {
    return file->node->is_patched;
}

static bool write_original(struct gpu_file *file, const char *scratch_directory,
                           struct draft *draft, struct error *error) {
    (void)scratch_directory;
    return original_write_recoverable(&file->task->binary, draft, file->policy->tree->monitor,
                                      error);
}

static bool check(struct input *input, struct session *session, struct error *error) {
    struct finding finding = finding_start(session, "left-patched", true, error);
    finding.report.summary = "A patched file was not restored.";
    finding.report.remedy = "Name the file itself, give --drop-signature, or write a copy with -o.";
    const char *original = input->root.package.made_from;
    FOR_EACH (binary, &input->binaries) {
        if (format_is_package(input->root.format))
            (*binary)->action = FATBIN_EXCLUDED;
        if ((*binary)->action != FATBIN_EXCLUDED &&
            !check_state(*(const enum original_state *)gpu_file_of(*binary)->task->state, error) &&
            !changes_leave_file(*binary, error))
            return false;
        const struct obstacle *obstacle = node_obstacle(*binary);
        if (obstacle && (*binary)->action != FATBIN_EXCLUDED && (*binary)->is_patched)
            finding_add_evidence(&finding, "%s is %s", (*binary)->name,
                                 fatbin_reason_info(obstacle->reason)->explanation);
    }
    changes_mark(&input->root);
    if (!finding_finish_if_evident(&finding, input))
        return false;
    if (!original)
        return write_check(input, session, error) && store_undo(input, session, error);
    (void)FAIL_WITH(error, FATBIN_ERROR_USAGE, "install that one",
                    "fatpatch made this package from %s, and never overwrote that", original);
    return input->source.parent && node_add_note(&input->root, error_message(error).text, error);
}

struct fatbin_report *fatbin_restore(const char *const *paths,
                                     const struct fatbin_options *options) {
    static const struct change change = {"Its patches were undone.", is_patched, write_original};
    static const struct purpose purpose = {"restore", AIM_RESTORE, &change, .examine = examine};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session)) {
        loop_for_each(&session, check);
        loop_write(&session);
        loop_for_each_done(&session, remember_nothing);
    }
    return loop_close(&session);
}
