/* Triton, and the ptxas that it runs. */
#include "base/system.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "doctor/compiler.h"
#include "doctor/phrases.h"
#include "doctor/ptxas_search.h"
#include "doctor/settings.h"

struct choice_of_ptxas {
    const char *variable; /* That names another. */
    const char *path;     /* May be NULL. */
};

static struct bytes read_source(struct survey *survey, const char *name) {
    string_list paths = {0};
    FOR_EACH (site, &survey->sites)
        survey_expand(survey, *site, name, &paths);
    return paths.count ? survey_read(survey, paths.items[0]) : bytes_of_text("");
}

/* Where it has a second ptxas, its get_ptxas says from which GPU on. */
static unsigned first_gpu_of_second(struct survey *survey) {
    struct bytes source = read_source(survey, "triton/backends/nvidia/compiler.py");
    unsigned gpu = 100;
    if (text_skip_past(&source, "def get_ptxas(") && text_skip_past(&source, "if arch ") &&
        (text_take(&source, ">= ") || text_take(&source, "< ")))
        text_take_number(&source, &gpu);
    return gpu;
}

/* The variable is named after the program, at first with its dash. */
static struct choice_of_ptxas choose_ptxas(struct survey *survey, const struct arch *gpu) {
    string_list directories = {0};
    FOR_EACH (site, &survey->sites)
        survey_expand(survey, *site, "triton/backends/nvidia/bin:triton/third_party/cuda/bin",
                      &directories);
    const char *ending = survey->windows ? ".exe" : "";
    const char *second =
        survey_find(survey, &directories, SURVEY_FORMAT(survey, "ptxas-blackwell%s", ending));
    struct choice_of_ptxas choice = {
        "TRITON_PTXAS_PATH",
        survey_find(survey, &directories, SURVEY_FORMAT(survey, "ptxas%s", ending))};
    if (second && gpu->number >= first_gpu_of_second(survey))
        choice = (struct choice_of_ptxas){
            text_contains(read_source(survey, "triton/knobs.py"), "replace('-', '_')")
                ? "TRITON_PTXAS_BLACKWELL_PATH"
                : "TRITON_PTXAS-BLACKWELL_PATH",
            second};
    const char *given = survey->is_local ? survey_variable(survey, choice.variable) : NULL;
    if (given && survey_info(survey, given).kind == FILE_REGULAR)
        choice.path = given;
    return choice;
}

static void advise_other_ptxas(struct survey *survey, struct finding *finding, struct demand demand,
                               const char *variable) {
    finding->report.remedy = finding_text(finding, "Set %s to %s, or do without torch.compile.",
                                          variable, ptxas_to_prescribe(survey, finding, demand));
    const char *path = ptxas_that_meets(survey, demand);
    const char *copy =
        survey->windows ? PRESCRIBED_DIRECTORY "/bin/ptxas.exe" : PRESCRIBED_DIRECTORY "/bin/ptxas";
    settings_offer_ptxas(survey, finding, (struct setting){variable, SETTING_IS, copy}, demand,
                         path);
    if (survey->windows)
        return;
    if (!path && !(path = ptxas_install(survey, finding, demand)))
        return;
    if (!strchr(variable, '-'))
        step_export(survey, finding, "have Triton use it", variable, path);
    else
        finding_add_step(finding, "start Python so, since a shell cannot export that name",
                         (const char *const[]){"env",
                                               SURVEY_FORMAT(survey, "%s=%s", variable, path),
                                               "python", NULL});
}

void check_triton(struct survey *survey, const struct arch *gpu) {
    const struct installed *triton = survey_package(survey, "triton pytorch-triton", false);
    unsigned version = triton ? version_parse(bytes_of_text(triton->version)) : 0;
    struct fact first = fact_about(FACT_FIRST_TRITON, gpu->number);
    struct choice_of_ptxas choice =
        survey->root ? choose_ptxas(survey, gpu) : (struct choice_of_ptxas){0};
    struct compiler ptxas = compiler_at(survey, choice.path, gpu);
    bool is_old = version && version < first.version;
    if (!is_old && !compiler_is_unfit(&ptxas)) {
        check_ptxas_against_driver(survey, gpu, "Triton", &ptxas);
        return;
    }
    struct finding finding = survey_finding(survey, "triton-unfit", true, gpu);
    finding.report.summary = "Triton, which torch.compile uses to make kernels as it runs, cannot "
                             "compile for this GPU. " NO_PATCH;
    finding.report.symptom =
        finding_text(&finding, "\"Value 'sm_%u%s' is not defined for option 'gpu-name'\"",
                     gpu->number, gpu->number >= 90 ? "a" : "");
    if (compiler_is_unfit(&ptxas))
        compiler_add_evidence(survey, &finding, &ptxas);
    if (is_old) {
        finding_add_evidence(&finding,
                             "Triton is %s, and %s was the first to know this GPU (from %s)",
                             triton->version, version_name(first.version).text, first.source);
        finding.report.remedy = finding_text(
            &finding,
            "Install a PyTorch that comes with Triton %s or later, or do without torch.compile.",
            version_name(first.version).text);
    } else if (choice.variable) {
        /* Before 3.5 its ptx_get_version refuses a ptxas of CUDA 13. */
        unsigned newest_cuda = version < VERSION(3, 5) ? 12 : 0;
        advise_other_ptxas(survey, &finding, ptxas_demand(survey, gpu, newest_cuda),
                           choice.variable);
    }
    survey_report(survey, &finding);
}
