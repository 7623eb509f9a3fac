/* XLA, with which TensorFlow and JAX compile kernels of their own, and the ptxas that it runs. */
#include "doctor/checks.h"
#include "doctor/compiler.h"
#include "doctor/phrases.h"
#include "doctor/ptxas_search.h"
#include "doctor/settings.h"

/* XLA looks only where the wheels before CUDA 13 put their ptxas. */
static void add_ptxas_steps(struct survey *survey, struct finding *finding, struct demand demand,
                            bool looks_in_wheel) {
    const char *ptxas = ptxas_install(survey, finding, demand);
    if (!ptxas || (looks_in_wheel && demand_wheel(demand)->version.major < 13))
        return;
    const char *directory = survey_parent(survey, ptxas);
    const char *link = survey_join(survey, survey->root, "bin/ptxas");
    if (survey->windows)
        step_extend_search_path(survey, finding, "put it first on PATH",
                                &(string_list){&directory, 1, 1});
    else
        finding_add_step(finding, "make it the environment's ptxas",
                         (const char *const[]){"ln", "-s", "--backup=numbered", ptxas, link, NULL});
}

/* Where PATH does not come first, XLA's own flag does. TensorFlow can fall back on the JIT, so fix
 * gives it no faulty ptxas, which would outlive the driver. */
static void offer_ptxas(struct survey *survey, const struct finding *finding,
                        const struct arch *gpu, bool path_helps) {
    struct demand demand = ptxas_demand(survey, gpu, 0);
    demand.is_for_framework = false;
    struct setting on_path = {"PATH", SETTING_STARTS_WITH, PRESCRIBED_DIRECTORY "/bin"};
    struct setting by_flag = {"XLA_FLAGS", SETTING_IS,
                              "--xla_gpu_cuda_data_dir=" PRESCRIBED_DIRECTORY};
    /* The flag's value ends at a space, and JAX sets it itself. */
    if (path_helps ||
        (survey->frameworks.items[FRAMEWORK_TENSORFLOW].has_gpu_code && !strchr(survey->root, ' ')))
        settings_offer_ptxas(survey, finding, path_helps ? on_path : by_flag, demand,
                             ptxas_that_meets(survey, demand));
}

void check_ptxas_against_driver(struct survey *survey, const struct arch *gpu, const char *user,
                                const struct compiler *ptxas) {
    unsigned needed = driver_for_cuda(version_major(ptxas->release));
    if (!survey->driver || needed <= MAX(survey->driver, arch_first_driver(gpu->number)))
        return;
    struct finding finding = survey_finding(survey, "ptxas-newer-than-driver", true, gpu);
    finding.report.summary = finding_text(
        &finding, "The ptxas that %s will find first makes code that needs driver %u or later.",
        user, needed);
    finding.report.symptom = "CUDA_ERROR_INVALID_IMAGE, even after a patch";
    finding_add_evidence(&finding, "%s is from CUDA %s", survey_shown(survey, ptxas->path),
                         version_name(ptxas->release).text);
    phrase_add_driver(survey, &finding);
    finding.report.remedy = phrase_driver_remedy(&finding, gpu, needed,
                                                 "have it find a ptxas from an older CUDA first");
    survey_report(survey, &finding);
}

static void judge_ptxas(struct survey *survey, const struct arch *gpu, const char *user,
                        const char *path) {
    if (!path)
        return;
    struct compiler ptxas = compiler_at(survey, path, gpu);
    if (!ptxas.release) {
        struct finding finding = survey_finding(survey, "ptxas-unknown", false, gpu);
        finding.report.summary = finding_text(
            &finding,
            "Whether the ptxas that %s will run knows this GPU cannot be told without running it.",
            user);
        finding_add_evidence(&finding, "%s does not hold its version; it may be a script",
                             survey_shown(survey, path));
        survey_report(survey, &finding);
    }
    if (!compiler_is_unfit(&ptxas)) {
        check_ptxas_against_driver(survey, gpu, user, &ptxas);
        return;
    }
    struct finding finding = survey_finding(survey, "ptxas-unfit", true, gpu);
    finding.report.effect = FATBIN_EFFECT_MAY_FAIL;
    finding.report.summary =
        finding_text(&finding,
                     "The ptxas that %s will find first does not know this GPU. It compiles "
                     "kernels as it runs, and will fail or fall back on the driver.",
                     user);
    finding.report.symptom =
        finding_text(&finding,
                     "\"Value '%s' is not defined for option 'gpu-name'\", or \"ptxas does not "
                     "support CC %u.%u\"",
                     finding.report.target, gpu->number / 10, gpu->number % 10);
    compiler_add_evidence(survey, &finding, &ptxas);
    const char *wheel = ptxas_of_wheel(survey);
    bool from_wheel = wheel && file_is_same(survey_info(survey, wheel), survey_info(survey, path));
    bool path_helps = survey->frameworks.items[FRAMEWORK_TENSORFLOW].has_gpu_code &&
                      !ptxas_of_tensorflow_hides_path(survey);
    /* Where only the wheel's counts, that must be replaced by one of the same name. */
    unsigned newest_cuda = from_wheel && !path_helps ? version_major(ptxas.release) : 0;
    struct demand demand = ptxas_demand(survey, gpu, newest_cuda);
    finding.report.remedy = finding_text(
        &finding, "%s %s%s; the rest of CUDA can stay.", path_helps ? "Put" : "Replace it with",
        ptxas_to_prescribe(survey, &finding, demand), path_helps ? " first on PATH" : "");
    offer_ptxas(survey, &finding, gpu, path_helps);
    if (from_wheel || path_helps)
        add_ptxas_steps(survey, &finding, demand, from_wheel);
    survey_report(survey, &finding);
}

static bool lacks_ptxas_on_windows(const struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks.items[FRAMEWORK_TENSORFLOW];
    return survey->windows && tensorflow->has_gpu_code &&
           fact_holds(FACT_TENSORFLOW_LACKS_PTXAS_ON_WINDOWS, tensorflow->version);
}

static bool tensorflow_runs_ptxas(const struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks.items[FRAMEWORK_TENSORFLOW];
    return survey->root && tensorflow->has_gpu_code &&
           fact_holds(FACT_TENSORFLOW_RUNS_PTXAS, tensorflow->version) &&
           !lacks_ptxas_on_windows(survey);
}

void check_ptxas_is_found(struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks.items[FRAMEWORK_TENSORFLOW];
    if (lacks_ptxas_on_windows(survey)) {
        struct fact fact = fact_about(FACT_TENSORFLOW_LACKS_PTXAS_ON_WINDOWS, tensorflow->version);
        struct finding finding = survey_finding(survey, "ptxas-not-on-windows", false, NULL);
        finding.report.summary =
            finding_text(&finding,
                         "%s makes a small kernel as it runs, cannot start ptxas on Windows, and "
                         "has the driver compile it. No patch removes the warning.",
                         tensorflow->title);
        finding.report.symptom =
            "\"Invoking ptxas not supported on Windows\", or \"Invoking GPU asm "
            "compilation is supported on Cuda non-Windows platforms only\"";
        finding_add_evidence(&finding, "releases %s to %s do so (from %s)",
                             version_name(fact.first).text, version_name(fact.last).text,
                             fact.source);
        finding.report.remedy = "Ignore the warning. A wait after it has another cause.";
        survey_report(survey, &finding);
    }
    if (!tensorflow_runs_ptxas(survey) || ptxas_of_tensorflow(survey))
        return;
    struct finding finding =
        survey_finding(survey, "ptxas-missing", survey->sees_search_paths, NULL);
    finding.report.effect = FATBIN_EFFECT_MAY_FAIL;
    finding.report.summary = finding_text(
        &finding,
        "No ptxas was found where %s looks for one. It compiles kernels as it runs, and XLA fails "
        "without one.%s",
        tensorflow->title,
        survey->sees_search_paths ? "" : " The PATH that it will have cannot be seen from here.");
    finding.report.symptom = "\"Couldn't invoke ptxas\", or \"Failed to launch ptxas\"";
    finding_add_evidence(&finding, "there is none in the environment's programs, on PATH, or in "
                                   "the toolkit that it was built with");
    unsigned oldest = fact_about(FACT_TENSORFLOW_FIRST_PTXAS, tensorflow->version).version;
    if (oldest)
        finding_add_evidence(&finding, "it passes over any from before CUDA %s",
                             version_name(oldest).text);
    const arch_list *targets = &survey->session->tree.targets;
    const struct arch *gpu = targets->count ? &targets->items[targets->count - 1] : NULL;
    struct demand demand = ptxas_demand(survey, gpu, 0);
    finding.report.remedy =
        finding_text(&finding, "Put %s on PATH.", ptxas_to_prescribe(survey, &finding, demand));
    offer_ptxas(survey, &finding, gpu, true);
    add_ptxas_steps(survey, &finding, demand,
                    !survey->windows &&
                        fact_holds(FACT_TENSORFLOW_FINDS_PTXAS_WHEEL, tensorflow->version));
    survey_report(survey, &finding);
}

void check_ptxas(struct survey *survey, const struct arch *gpu) {
    if (tensorflow_runs_ptxas(survey))
        judge_ptxas(survey, gpu, survey->frameworks.items[FRAMEWORK_TENSORFLOW].title,
                    ptxas_of_tensorflow(survey));
    else if (survey->root && survey->frameworks.items[FRAMEWORK_JAX].has_gpu_code)
        judge_ptxas(survey, gpu, "JAX", ptxas_of_wheel(survey));
}

/* XLA writes PTX for the newest GPU that it knows, which within a generation does no harm. */
void check_xla(struct survey *survey, const struct arch *gpu) {
    const struct framework *tensorflow = &survey->frameworks.items[FRAMEWORK_TENSORFLOW];
    struct fact first = fact_about(FACT_FIRST_CUDA, gpu->number / 10 * 10);
    if (!tensorflow->has_gpu_code || !tensorflow->cuda || tensorflow->cuda >= first.version)
        return;
    struct finding finding = survey_finding(survey, "xla-too-old", false, gpu);
    finding.report.summary =
        finding_text(&finding,
                     "The XLA compiler in %s is from before this GPU. " NO_PATCH
                     " Only a run can tell whether they work.",
                     tensorflow->title);
    finding.report.symptom = "a failure in a function with jit_compile, even after a patch";
    finding_add_evidence(
        &finding, "it was built with CUDA %s, and CUDA %s was the first to know this generation",
        version_name(tensorflow->cuda).text, version_name(first.version).text);
    finding.report.remedy = "If they fail, pass jit_compile=False to Keras and tf.function.";
    survey_report(survey, &finding);
}
