/* Why an environment will not run on a GPU, or will be slow to start there. */
#include "commands/faulty.h"
#include "doctor/checks.h"
#include "doctor/environment.h"
#include "doctor/frameworks.h"
#include "doctor/images.h"
#include "doctor/library_sets.h"
#include "doctor/loader.h"
#include "doctor/needs.h"
#include "doctor/shared_libraries.h"
#include "engine/engine.h"
#include "engine/storing.h"

/* A machine without a GPU is no error: some checks need none. */
static bool default_to_native(struct run *run, struct error *error) {
    if (!run->tree.options.targets && !targets_parse(&run->pool, "native", &run->asked, error))
        return error->status == FATBIN_ERROR_USAGE;
    run->tree.targets = run->asked.gpus;
    return true;
}

static bool examine(struct node *node, struct run *run, struct error *error) {
    return faulty_cubins_examine(node, run, error) && census_prepare(node->task, error);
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
    VECTOR(struct census) censuses = {0};
    for (size_t i = 0; i < survey->run->tree.targets.count; i++)
        SURVEY_PUSH(survey, &censuses, census_take(survey, i));
    check_builds(survey);
    FOR_EACH (census, &censuses) {
        check_driver(survey, census);
        check_code(survey, census);
    }
    check_libraries(survey);
    check_nvjitlink(survey);
    check_cudnn(survey);
    FOR_EACH (census, &censuses) {
        check_support(survey, census->gpu);
        check_nvrtc(survey, census->gpu);
        check_ptxas(survey, census->gpu);
        check_triton(survey, census->gpu);
        check_xla(survey, census->gpu);
        check_jit(survey, census);
        check_jit_cache(survey, census);
        check_patches(survey, census);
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
static void sort_findings(struct input *input) {
    const struct fatbin_finding **findings = input->findings.items;
    for (size_t i = 1; i < input->findings.count; i++) {
        const struct fatbin_finding *finding = findings[i];
        size_t place = i;
        for (; place && rank(findings[place - 1]) > rank(finding); place--)
            findings[place] = findings[place - 1];
        findings[place] = finding;
    }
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
    if (!survey->run->tree.targets.count) {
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
static bool diagnose_image(struct node *file_system, struct run *run, struct error *error) {
    struct view view;
    struct survey whole = {.error = error,
                           .input = file_system->input,
                           .run = run,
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
                                    .run = run,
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

static bool diagnose(struct input *input, struct run *run, struct error *error) {
    /* The packages and environments in it are inputs of their own. */
    if (input->root.excluded || (input->holds_packages && !input->binaries.count))
        return true;
    FOR_EACH_NODE (node, &input->root) {
        if (node->format && node->format->is_file_system && !lies_in_image(node) &&
            !diagnose_image(node, run, error))
            return false;
    }
    struct survey survey = {.error = error, .input = input, .run = run};
    FOR_EACH (binary, &input->binaries) {
        if (!lies_in_image(*binary) && !VECTOR_PUSH(&input->pool, error, &survey.binaries, *binary))
            return false;
    }
    if (((survey.binaries.count || !input->binaries.count) && !conclude(&survey)) ||
        !storing_report(input, run, error) || !faulty_cubins_report(input, run, error))
        return false;
    sort_findings(input);
    return true;
}

static bool diagnose_each(struct run *run, struct error *error) {
    return engine_for_each(run, diagnose, error);
}

/* Each environment has a driver of its own, so the plans are made for any. */
struct fatbin_report *fatbin_doctor(const char *const *paths,
                                    const struct fatbin_options *options) {
    static const struct command command = {.name = "doctor",
                                           .knows_sidecars = true,
                                           .reads = images_keep,
                                           .start = default_to_native,
                                           .examine = examine,
                                           .work = diagnose_each};
    return engine_run(&command, paths, options);
}
