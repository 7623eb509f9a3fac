/* Why an environment will not run on a GPU, or will be slow to start there. */
#include "doctor/doctor.h"

#include "commands/loop.h"
#include "decide/advice.h"
#include "doctor/checks.h"
#include "doctor/environment.h"
#include "doctor/frameworks.h"
#include "doctor/images.h"
#include "doctor/library_sets.h"
#include "doctor/loader.h"
#include "doctor/needs.h"
#include "doctor/shared_libraries.h"
#include "report/faulty.h"
#include "report/store_findings.h"

/* A machine without a GPU is no error: some checks need none. */
static bool default_to_native(struct session *session, struct error *error) {
    if (!session->tree.options.targets &&
        !targets_parse(&session->pool, "native", &session->policy.asked, error))
        return error->status == FATBIN_ERROR_USAGE;
    session->tree.targets = session->policy.asked.gpus;
    return true;
}

static bool examine(struct gpu_file *file, struct session *session, struct error *error) {
    return faulty_cubins_examine(file, session, error) && troubles_prepare(file, error);
}

static bool take_survey(struct survey *survey) {
    environment_survey(survey);
    if (!frameworks_survey(survey))
        return false;
    library_sets_survey(survey);
    shared_libraries_survey(survey);
    loader_survey(survey);
    needs_survey(survey);
    nvrtc_survey(survey);
    return true;
}

/* A fault comes before those that its remedy may also cure, and those that it would hide. */
static void check_all(struct survey *survey) {
    VECTOR(struct troubles) all_troubles = {0};
    for (size_t i = 0; i < survey->session->tree.targets.count; i++)
        SURVEY_PUSH(survey, &all_troubles, troubles_take(survey, i));
    check_builds(survey);
    FOR_EACH (troubles, &all_troubles)
        check_driver(survey, troubles);
    /* A missing library stops the import, before any kernel is needed. */
    check_libraries(survey);
    FOR_EACH (troubles, &all_troubles)
        check_code(survey, troubles);
    check_nvjitlink(survey);
    check_cudnn(survey);
    FOR_EACH (troubles, &all_troubles) {
        check_support(survey, troubles->gpu);
        check_nvrtc(survey, troubles->gpu);
        check_nvvm(survey, troubles->gpu);
        check_ptxas(survey, troubles->gpu);
        check_triton(survey, troubles->gpu);
        check_xla(survey, troubles->gpu);
        check_jit(survey, troubles);
        check_jit_cache(survey, troubles);
        check_patches(survey, troubles);
        check_own_cubins(survey, troubles);
    }
    check_ptxas_is_found(survey);
    check_jit_variables(survey);
}

static int rank(const struct fatbin_finding *finding) {
    return !finding->is_fault                          ? FATBIN_EFFECT_SLOWS + 1
           : finding->effect == FATBIN_EFFECT_UNSTATED ? FATBIN_EFFECT_MAY_FAIL
                                                       : (int)finding->effect;
}

/* Failures come first, and notes last. Equals keep their order. */
static bool sort_findings(struct input *input, struct session *session, struct error *error) {
    (void)session, (void)error;
    const struct fatbin_finding **findings = input->findings.items;
    for (size_t i = 1; i < input->findings.count; i++) {
        const struct fatbin_finding *finding = findings[i];
        size_t place = i;
        for (; place && rank(findings[place - 1]) > rank(finding); place--)
            findings[place] = findings[place - 1];
        findings[place] = finding;
    }
    return true;
}

static void report_what_was_not_checked(struct survey *survey) {
    if (!survey->root) {
        struct finding finding = survey_finding(survey, "not-an-environment", false, NULL);
        finding.report.summary =
            "This is not an installed environment, so NVIDIA's libraries, the compilers that it "
            "would find as it runs, and the driver's cache were not checked.";
        finding.report.remedy = "Run doctor on the environment that it is installed in.";
        survey_report(survey, &finding);
    }
    if (!survey->session->tree.targets.count) {
        struct finding finding = survey_finding(survey, "no-gpu", false, NULL);
        finding.report.summary =
            "No GPU was found here, so only the checks that need none were made.";
        finding.report.remedy = "For the rest, name the GPU with --arch, such as --arch rtx5090.";
        survey_report(survey, &finding);
    }
}

/* Takes the survey over. */
static bool conclude(struct survey *survey) {
    if (take_survey(survey)) {
        check_all(survey);
        report_what_was_not_checked(survey);
    }
    pool_free(&survey->pool);
    return !survey->failed;
}

/* Each environment in it has a survey, and the rest has one more. */
static bool diagnose_image(struct node *file_system, struct session *session, struct error *error) {
    struct view view;
    struct survey whole = {.error = error,
                           .input = file_system->input,
                           .session = session,
                           .file_system = file_system,
                           .view = &view};
    struct table by_root = {0};
    VECTOR(struct survey *) parts = {0};
    node_list binaries = {0};
    survey_check(&whole, view_open(&view, &whole.pool, file_system, error) &&
                             node_list_binaries(file_system, &binaries, error));
    for (size_t i = 0; i < binaries.count && !whole.failed; i++) {
        const char *root = images_root_of(&whole, binaries.items[i]);
        struct survey *part = table_get_text(&by_root, root);
        if (!part && (part = POOL_NEW(&whole.pool, struct survey, 1, error))) {
            *part = (struct survey){.error = error,
                                    .input = whole.input,
                                    .session = session,
                                    .file_system = file_system,
                                    .view = &view,
                                    .root = root};
            survey_check(&whole, table_put_text(&whole.pool, &by_root, root, part, error));
            SURVEY_PUSH(&whole, &parts, part);
        }
        if (survey_check(&whole, part != NULL))
            SURVEY_PUSH(&whole, &part->binaries, binaries.items[i]);
    }
    FOR_EACH (part, &parts)
        survey_check(&whole, !whole.failed && conclude(*part));
    pool_free(&whole.pool);
    return !whole.failed;
}

static bool lies_in_image(const struct node *node) {
    while ((node = node->parent) && !(node->format && node->format->is_file_system))
        continue;
    return node != NULL;
}

static bool diagnose(struct input *input, struct session *session, struct error *error) {
    /* The packages and environments in it are inputs of their own. */
    if (input->root.excluded || (input->holds_packages && !input->binaries.count))
        return true;
    FOR_EACH_NODE (node, &input->root) {
        if (node->format && node->format->is_file_system && !lies_in_image(node) &&
            !diagnose_image(node, session, error))
            return false;
    }
    struct survey survey = {.error = error, .input = input, .session = session};
    FOR_EACH (binary, &input->binaries) {
        if (!lies_in_image(*binary) && !VECTOR_PUSH(&input->pool, error, &survey.binaries, *binary))
            return false;
    }
    return (!survey.binaries.count && input->binaries.count) || conclude(&survey);
}

static bool add_word(struct input *input, string_list *words, const char *word,
                     struct error *error) {
    return word && VECTOR_PUSH(&input->pool, error, words, word);
}

static bool spell_fix(struct input *input, string_list *words, struct error *error) {
    const struct fatbin_options *options = &input->tree->options;
    struct pool *pool = &input->pool;
    const char *path = input->source.path;
    bool spelled =
        add_word(input, words, "fatpatch", error) && add_word(input, words, "fix", error) &&
        add_word(input, words, pool_format(pool, error, "%s%s", *path == '-' ? "./" : "", path),
                 error);
    if (options->targets)
        spelled = spelled && add_word(input, words, "--arch", error) &&
                  add_word(input, words, input->tree->target_names, error);
    if (options->oldest_driver)
        spelled =
            spelled && add_word(input, words, "--driver", error) &&
            add_word(input, words, pool_format(pool, error, "%u", options->oldest_driver), error);
    return spelled && VECTOR_PUSH(pool, error, words, NULL);
}

/* It is offered where it would do what the findings say. */
static bool offer_fix(struct input *input, struct session *session, size_t prescribed_before,
                      struct error *error) {
    const struct prescriptions *prescriptions = session->state;
    const struct fatbin_options *options = &session->tree.options;
    string_list words = {0};
    bool is_narrowed = options->sidecar_dir || (options->excludes && *options->excludes) ||
                       session->policy.usage.modules.count;
    if (input->root.format != &environment_format || !session->tree.targets.count || is_narrowed)
        return true;
    struct advice advice = advice_for(input, ALL_GPUS);
    if (!advice.has_safe && !advice.nvidia_flags && prescriptions->list.count == prescribed_before)
        return true;
    return spell_fix(input, &words, error) &&
           input_add_step(input, "to have fatpatch cure what it can", words.items, error);
}

static bool diagnose_and_offer(struct input *input, struct session *session, struct error *error) {
    const struct prescriptions *prescriptions = session->state;
    size_t before = prescriptions->list.count;
    return diagnose(input, session, error) && offer_fix(input, session, before, error);
}

/* Each environment has a driver of its own, so the plans are made for any. */
struct fatbin_report *doctor_prescribe(const char *const *paths,
                                       const struct fatbin_options *options,
                                       struct prescriptions *prescriptions) {
    static const struct purpose purpose = {"doctor", AIM_DIAGNOSE, .reads = images_keep,
                                           .examine = examine};
    struct session session;
    if (!loop_open(&session, &purpose, paths, options))
        return NULL;
    session.state = prescriptions;
    loop_step(&session, default_to_native);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session)) {
        loop_for_each(&session, diagnose_and_offer);
        loop_for_each(&session, store_findings_add);
        loop_for_each(&session, faulty_cubins_report);
        loop_for_each(&session, sort_findings);
    }
    return loop_close(&session);
}

struct fatbin_report *fatbin_doctor(const char *const *paths,
                                    const struct fatbin_options *options) {
    struct pool pool = {0};
    struct fatbin_report *report =
        doctor_prescribe(paths, options, &(struct prescriptions){.pool = &pool});
    pool_free(&pool);
    return report;
}
