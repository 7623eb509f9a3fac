/* All that fatpatch can do for an environment, the quickest first. It has no verdicts of its own:
 * the doctor says what is wrong before and after, and add-arch what can be compiled. */
#include "base/path.h"
#include "base/system.h"
#include "commands/add_arch.h"
#include "commands/loop.h"
#include "decide/options.h"
#include "deliver/hooks.h"
#include "fix/fixing.h"
#include "fix/prescriptions.h"
#include "formats/formats.h"
#include "formats/records/installation.h"
#include "report/report.h"

enum {
    /* As for TensorFlow 2.7, whose new code goes into its library and into the store. */
    DISK_FOR_EACH_BYTE_OF_PTX = 2,
};

static bool open_environment(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    struct fatbin_options *options = &fixing->options;
    if (session->paths.count != 1)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "put -- before a command, and run fix once for each",
                         "fix takes one environment");
    const char *path = fixing->paths[0] = session->paths.items[0];
    const char *root = path_resolve(&session->pool, path, error);
    if (!root)
        return false;
    if (!installation_is_environment(root))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "'fatpatch add-arch' takes any other input",
                         "%s is not a conda or virtual environment", path);
    *options = session->tree.options;
    options->targets = options->targets ? options->targets : "native";
    options->flags &= ~(uint64_t)(FATBIN_CONFIRMED | FATBIN_DRY_RUN);
    options->flags |= options->flags & FATBIN_SIDECAR_ONLY ? 0 : FATBIN_SIDECAR;
    session->tree.options.targets = options->targets;
    if (!session->policy.asked.gpus.count &&
        !targets_parse(&session->pool, options->targets, &session->policy.asked, error))
        return error->status == FATBIN_ERROR_USAGE &&
               FAIL_WITH(error, FATBIN_ERROR_USAGE, "name it with --arch, such as --arch rtx5090",
                         "no GPU was found on this machine");
    fixing->input = loop_add_input(session, path, error);
    fixing->facts = POOL_NEW(session->report_pool, struct fatbin_fix, 1, error);
    if (!fixing->input || !fixing->facts)
        return false;
    fixing->input->root.location = root;
    fixing->input->root.format = &environment_format;
    fixing->prescriptions.pool = &session->pool;
    return session_require_gpus(session, error);
}

static bool fail_as(const struct fatbin_input *input, struct error *error) {
    return FAIL_WITH(error, input->status, input->error_remedy ? input->error_remedy : "", "%s: %s",
                     input->path, input->error_cause);
}

/* Keeps the report for its texts, but not as a part, since its status is not the last word. */
static const struct fatbin_input *take_answer(struct session *session, struct fatbin_report *report,
                                              struct error *error) {
    if (!loop_take_part(session, report, error))
        return NULL;
    session->parts.count--;
    return report->inputs[0];
}

static bool diagnose(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    struct fatbin_options options = fixing->options;
    /* It judges NVIDIA's libraries as it does on its own. */
    options.flags &= ~(uint64_t)(FATBIN_INCLUDE_NVIDIA | FATBIN_SIDECAR | FATBIN_SIDECAR_ONLY);
    fixing->diagnosis = take_answer(
        session, doctor_prescribe(fixing->paths, &options, &fixing->prescriptions), error);
    return fixing->diagnosis && (!fixing->diagnosis->status || fail_as(fixing->diagnosis, error));
}

/* Whether it is an add-arch that needs no consent beyond those that were given. */
static bool is_ours_to_take(const struct fatbin_step *step, uint64_t flags) {
    const char *const *word = step->arguments;
    if (strcmp(word[0], "fatpatch") != 0 || strcmp(word[1], "add-arch") != 0)
        return false;
    for (; *word; word++) {
        FOR_EACH_OPTION (row) {
            bool is_named = strncmp(*word, "--", 2) == 0 && strcmp(*word + 2, row->name) == 0;
            if (is_named && row->flag & ~(flags | FATBIN_SIDECAR))
                return false;
        }
    }
    return true;
}

static bool is_cured_by_compiling(const struct fatbin_finding *finding, uint64_t flags) {
    for (size_t i = 0; !finding->is_ignored && i < finding->step_count; i++) {
        if (is_ours_to_take(finding->steps[i], flags))
            return true;
    }
    return false;
}

static bool any_is_cured_by_compiling(const struct fatbin_input *diagnosis, uint64_t flags) {
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        if (is_cured_by_compiling(diagnosis->findings[i], flags))
            return true;
    }
    return false;
}

/* By the doctor's figures, which know nothing of the cache or of equal modules. */
static struct fatbin_estimate guess(const struct session *session, bool of_nvidia) {
    const struct fixing *fixing = session->state;
    struct fatbin_estimate guess = {0};
    for (size_t i = 0; i < fixing->diagnosis->file_count; i++) {
        const struct fatbin_file *file = fixing->diagnosis->files[i];
        for (size_t j = 0;
             file->sets_status && file->nvidia == of_nvidia && j < session->tree.targets.count;
             j++) {
            guess.jobs += file->totals[j]->needs_jit;
            guess.cpu_seconds += file->totals[j]->jit_seconds;
            guess.disk_size += DISK_FOR_EACH_BYTE_OF_PTX * file->totals[j]->jit_ptx_size;
        }
    }
    guess.seconds = guess.cpu_seconds / MIN(session->tree.options.jobs, system_cores());
    return guess;
}

static bool weigh_compiling(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    uint64_t flags = fixing->options.flags;
    (void)error;
    fixing->compiles = any_is_cured_by_compiling(fixing->diagnosis, flags);
    for (size_t i = 0; i < fixing->diagnosis->finding_count; i++) {
        const struct fatbin_finding *finding = fixing->diagnosis->findings[i];
        if (is_cured_by_compiling(finding, flags) ||
            !is_cured_by_compiling(finding, flags | FATBIN_INCLUDE_NVIDIA))
            continue;
        fixing->facts->nvidia_modules = guess(session, true).jobs;
        fixing->facts->nvidia_seconds = guess(session, true).seconds;
    }
    return true;
}

static bool add_compiling(struct session *session, const char *what, struct error *error) {
    const struct fixing *fixing = session->state;
    bool with_nvidia = fixing->options.flags & FATBIN_INCLUDE_NVIDIA;
    const char *gpus = targets_text(&session->pool, &session->tree.targets, error);
    const char *text = gpus ? pool_format(session->report_pool, error, "compile %s for %s%s", what,
                                          gpus, with_nvidia ? ", NVIDIA's libraries included" : "")
                            : NULL;
    return fixing_add_measure(session, "compile", text, error);
}

static bool plan_compiling(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    struct fatbin_options options = fixing->options;
    wheel_set lacking = 0;
    options.flags |= FATBIN_DRY_RUN;
    options.callbacks.message = NULL;
    struct fatbin_report *report = add_arch_for_fix(fixing->paths, &options, &lacking);
    const struct fatbin_input *input = take_answer(session, report, error);
    if (!input || (input->status && !lacking && !fail_as(input, error)))
        return false;
    session->estimate = POOL_NEW(session->report_pool, struct fatbin_estimate, 1, error);
    if (!session->estimate)
        return false;
    *session->estimate = lacking || !report->estimate ? guess(session, false) : *report->estimate;
    if (lacking && options.flags & FATBIN_INCLUDE_NVIDIA) {
        struct fatbin_estimate more = guess(session, true);
        session->estimate->jobs += more.jobs;
        session->estimate->cpu_seconds += more.cpu_seconds;
        session->estimate->disk_size += more.disk_size;
        session->estimate->seconds += more.seconds;
    }
    return fixing_fetch(session, lacking, error);
}

static bool compile(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    wheel_set lacking = 0;
    struct fatbin_report *report = add_arch_for_fix(fixing->paths, &fixing->options, &lacking);
    if (report && !report->status && lacking & ~fixing->fetched) {
        fatbin_report_free(report);
        if (!fixing_fetch(session, lacking, error))
            return false;
        report = add_arch_for_fix(fixing->paths, &fixing->options, &lacking);
    }
    return loop_take_part(session, report, error);
}

/* A program may generate PTX, so its record is worth making even where no library needs JIT. */
static bool record_or_compile(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    bool is_real = fixing_is_real(session);
    bool has_record = session->policy.usage.modules.count > 0;
    if (!is_real && fixing->compiles && !plan_compiling(session, error))
        return false;
    if (fixing->will_record) {
        fixing->facts->record =
            path_join(session->report_pool, fixing->input->root.location, HOOKS_RECORD, error);
        return fixing->facts->record && installation_check_frozen(fixing->input, error) &&
               fixing_add_measure(session, "record",
                                  "run the command once, and record which modules it uses",
                                  error) &&
               add_compiling(session, "those", error);
    }
    if (!fixing->compiles)
        return true;
    return (!is_real || compile(session, error)) &&
           add_compiling(session, has_record ? "the used modules" : "the PTX", error);
}

static bool is_among(const struct fatbin_finding *finding, const struct fatbin_input *diagnosis) {
    for (size_t i = 0; i < diagnosis->finding_count; i++) {
        const struct fatbin_finding *other = diagnosis->findings[i];
        bool has_same_gpu =
            !finding->target || (other->target && strcmp(other->target, finding->target) == 0);
        if (strcmp(other->name, finding->name) == 0 && has_same_gpu)
            return true;
    }
    return false;
}

static bool would_be_cured(const struct fixing *fixing, const struct fatbin_finding *finding) {
    FOR_EACH (name, &fixing->cured_by_settings) {
        if (strcmp(*name, finding->name) == 0)
            return true;
    }
    return is_cured_by_compiling(finding, fixing->options.flags);
}

/* Its own cure has just been tried, so that is not offered again. */
static const struct fatbin_finding *
as_tried(struct session *session, const struct fatbin_finding *finding, struct error *error) {
    struct fatbin_finding *tried = POOL_NEW(session->report_pool, struct fatbin_finding, 1, error);
    if (!tried)
        return NULL;
    *tried = *finding;
    tried->step_count = 0;
    tried->remedy = "Compiling was tried. The modules that were left come with their reasons.";
    return tried;
}

static bool add_left(struct session *session, const struct fatbin_finding *finding,
                     struct error *error) {
    struct fixing *fixing = session->state;
    if (!fixing_is_real(session) && would_be_cured(fixing, finding))
        return true;
    if (session->parts.count && is_cured_by_compiling(finding, fixing->options.flags))
        finding = as_tried(session, finding, error);
    return finding && VECTOR_PUSH(&fixing->input->pool, error, &fixing->input->findings, finding);
}

/* After the work, the doctor is asked again. */
static bool sort_findings(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    const struct fatbin_input *before = fixing->diagnosis;
    VECTOR(const struct fatbin_finding *) cured = {0};
    bool is_done = fixing->facts->is_done = fixing_is_real(session);
    if (is_done && fixing->measures.count && !diagnose(session, error))
        return false;
    for (size_t i = 0; i < before->finding_count; i++) {
        const struct fatbin_finding *finding = before->findings[i];
        bool is_cured =
            would_be_cured(fixing, finding) && !(is_done && is_among(finding, fixing->diagnosis));
        if (is_cured && !VECTOR_PUSH(session->report_pool, error, &cured, finding))
            return false;
    }
    for (size_t i = 0; i < fixing->diagnosis->finding_count; i++) {
        if (!add_left(session, fixing->diagnosis->findings[i], error))
            return false;
    }
    fixing->facts->cured_count = cured.count;
    fixing->facts->cured = cured.items;
    return true;
}

static bool conclude(struct session *session, struct error *error) {
    struct fixing *fixing = session->state;
    struct input *input = fixing->input;
    const struct fatbin_input *diagnosis = fixing->diagnosis;
    for (size_t i = 0; i < diagnosis->unexamined_count; i++) {
        if (!VECTOR_PUSH(&input->pool, error, &input->unexamined, *diagnosis->unexamined[i]))
            return false;
    }
    for (size_t i = 0; i < diagnosis->note_count; i++) {
        if (!VECTOR_PUSH(&input->pool, error, &input->notes, diagnosis->notes[i]))
            return false;
    }
    if (fixing->measures.count)
        input->action = fixing->facts->is_done ? FATBIN_WRITTEN : FATBIN_WOULD_WRITE;
    session->fix_facts = fixing->facts;
    return true;
}

struct fatbin_report *fatbin_fix(const char *const *paths, bool will_record,
                                 const struct fatbin_options *options) {
    static const struct purpose purpose = {.name = "fix", .aim = AIM_ADD};
    struct fixing fixing = {.will_record = will_record};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    session.state = &fixing;
    loop_step(&session, open_environment);
    loop_step(&session, diagnose);
    loop_step(&session, weigh_compiling);
    loop_step(&session, prescriptions_follow);
    loop_step(&session, record_or_compile);
    loop_step(&session, sort_findings);
    loop_step(&session, conclude);
    return loop_close(&session);
}
