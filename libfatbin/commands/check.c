/* add-arch's decisions, and the commands that would carry them out. */
#include "commands/gate/gate.h"
#include "commands/loop.h"
#include "commands/site/site.h"
#include "commands/site/table.h"
#include "decide/advice.h"
#include "formats/records/owners.h"
#include "report/faulty.h"
#include "report/finding.h"
#include "report/store_findings.h"

/* A baseline needs no GPU to be named. The first path is then the list of them if it is no file,
 * and reads as one. */
static bool find_gpus(struct session *session, struct error *error) {
    struct tree *tree = &session->tree;
    struct targets *asked = &session->policy.asked;
    string_list *paths = &session->paths;
    struct error ignored;
    session->counts_only_findings = tree->options.baseline || tree->options.write_baseline;
    if (!session->counts_only_findings || session_has_flag(session, FATBIN_EXACTLY))
        return session_require_gpus(session, error);
    if (!tree->options.targets && paths->count > 1 &&
        file_info(paths->items[0]).kind == FILE_MISSING) {
        if (targets_parse(&session->pool, paths->items[0], asked, &ignored))
            *paths = (string_list){paths->items + 1, paths->count - 1, 0};
        else
            *asked = (struct targets){0};
    }
    tree->targets = asked->gpus;
    tree->target_names = targets_text(&session->pool, &tree->targets, error);
    return tree->target_names != NULL;
}

static bool examine(struct gpu_file *file, struct session *session, struct error *error) {
    return faulty_cubins_examine(file, session, error) && gate_examine(file->node, session, error);
}

static bool check_driver(struct input *input, struct session *session, struct error *error) {
    unsigned driver = session->tree.options.oldest_driver;
    struct finding finding = finding_start(session, "driver-too-old", true, error);
    finding.report.summary = "The driver is older than the GPU, and cannot use it at all.";
    finding.report.remedy =
        "Upgrade the driver. The rest of the report assumes the first one that knows the GPU.";
    FOR_EACH (target, &session->tree.targets) {
        unsigned first = arch_first_driver(target->number);
        if (driver && driver < first && input->binaries.count)
            finding_add_evidence(&finding, "%s needs driver %u, not %u", arch_name(*target).text,
                                 first, driver);
    }
    return finding_finish_if_evident(&finding, input);
}

static bool lacks_code(const struct gpu_file *file) {
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (decision.outcome != FATBIN_ALREADY_SERVED)
            return true;
    }
    return false;
}

static bool find_owners(struct input *input, struct session *session, struct error *error) {
    bool wants_all = session->tree.options.html != NULL; /* The page groups by package. */
    node_list lacking = {0};
    FOR_EACH (node, &input->binaries) {
        if (node_is_directory(&input->root) && (*node)->is_on_disk &&
            (wants_all || lacks_code(gpu_file_of(*node))) &&
            !VECTOR_PUSH(&input->pool, error, &lacking, *node))
            return false;
    }
    return owners_find(input, &lacking, error);
}

static bool advise(struct input *input, struct session *session, struct error *error) {
    return advice_add_steps(input, &session->policy, error);
}

struct fatbin_report *fatbin_check(const char *const *paths, const struct fatbin_options *options) {
    static const struct purpose purpose = {"check", AIM_CHECK, .examine = examine};
    if (site_is_given(options))
        return site_run(&purpose, fatbin_check, paths, options);
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    loop_step(&session, find_gpus);
    loop_step(&session, gate_start);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session)) {
        loop_for_each(&session, find_owners);
        loop_for_each(&session, check_driver);
        loop_for_each(&session, store_findings_add);
        loop_for_each(&session, faulty_cubins_report);
        loop_for_each(&session, advise);
        loop_for_each(&session, gate_judge);
    }
    loop_step(&session, table_make_for_session);
    loop_step(&session, gate_finish);
    return loop_close(&session);
}
