/* Whether the driver can keep what it compiles. The variables and their defaults are from the CUDA
 * programming guide's table of environment variables. */
#include "base/system.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "doctor/phrases.h"
#include "doctor/settings.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_LIMIT GIB
#define LARGEST_LIMIT (4 * GIB)

#define SYMPTOM "the same long wait at every start"

static bool is_on(const struct survey *survey, const char *name) {
    const char *value = survey->is_local ? survey_variable(survey, name) : NULL;
    return value && strcmp(value, "1") == 0;
}

static void report_switch(struct survey *survey, const char *name, const struct arch *gpu,
                          enum fatbin_effect effect, const char *variable, const char *summary,
                          const char *symptom) {
    struct finding finding = survey_finding(survey, name, true, gpu);
    finding.report.effect = effect;
    finding.report.summary = summary;
    finding.report.symptom = symptom;
    finding_add_evidence(&finding, "%s is 1", variable);
    finding.report.remedy = "Remove the variable, also from the script or the image that sets it.";
    step_unset(survey, &finding, variable);
    survey_report(survey, &finding);
}

static void check_place(struct survey *survey, const struct arch *gpu) {
    const char *given = survey_variable(survey, "CUDA_CACHE_PATH");
    const char *variable = survey->windows ? "APPDATA" : "HOME";
    const char *usual = survey->windows ? "NVIDIA/ComputeCache" : ".nv/ComputeCache";
    const char *home = survey_variable(survey, variable);
    const char *place = given ? given : home ? survey_join(survey, home, usual) : NULL;
    if (place && system_may_fill(&survey->pool, place))
        return;
    struct finding finding = survey_finding(survey, "jit-cache-unwritable", place != NULL, gpu);
    finding.report.effect = FATBIN_EFFECT_SLOWS;
    finding.report.summary = place ? "This user cannot write to the driver's cache, so what the "
                                     "driver compiles is not kept."
                                   : "The driver may have no place for its cache.";
    finding.report.symptom = SYMPTOM;
    if (place)
        finding_add_evidence(&finding, "%s is %s", given ? "CUDA_CACHE_PATH" : "its default place",
                             place);
    else
        finding_add_evidence(&finding, "neither CUDA_CACHE_PATH nor %s is set", variable);
    finding.report.remedy =
        "Set CUDA_CACHE_PATH to a writable directory that outlasts the job or the container.";
    survey_report(survey, &finding);
}

/* How much room compiled code takes there was never measured, so PTX stands in for it. Other
 * programs share the cache, hence the warning from half of it on. */
static bool report_if_small(struct survey *survey, const struct arch *gpu, uint64_t ptx_size) {
    const char *given = survey->is_local ? survey_variable(survey, "CUDA_CACHE_MAXSIZE")
                                         : settings_value(survey, "CUDA_CACHE_MAXSIZE");
    uint64_t limit =
        given && is_digit(given[0]) ? MIN(strtoull(given, NULL, 10), LARGEST_LIMIT) : DEFAULT_LIMIT;
    if (ptx_size <= limit / 2 || limit == LARGEST_LIMIT)
        return false;
    struct finding finding =
        survey_finding(survey, "jit-cache-too-small", survey->is_local && ptx_size > limit, gpu);
    finding.report.effect = FATBIN_EFFECT_SLOWS;
    finding.report.summary =
        "The driver's cache may not hold all that the driver compiles here. It "
        "drops the oldest code when it is full.";
    finding.report.symptom = SYMPTOM;
    finding_add_evidence(&finding, "up to %s of PTX will be compiled",
                         phrase_size(survey, ptx_size));
    if (given)
        finding_add_evidence(&finding, "CUDA_CACHE_MAXSIZE is %s, in bytes", given);
    else
        finding_add_evidence(
            &finding, "the cache holds %s, %s", phrase_size(survey, limit),
            !survey->is_local
                ? "unless CUDA_CACHE_MAXSIZE is set in Windows, which cannot be seen from here"
                : "since CUDA_CACHE_MAXSIZE is not set");
    finding.report.remedy = "Enlarge the cache to the most that the driver allows.";
    const char *largest = SURVEY_FORMAT(survey, "%" PRIu64, LARGEST_LIMIT);
    settings_offer_value(survey, &finding, "CUDA_CACHE_MAXSIZE", largest);
    if (survey->windows)
        finding_add_cmd_step(&finding, "set it for all that starts later",
                             (const char *const[]){"setx", "CUDA_CACHE_MAXSIZE", largest, NULL});
    else
        step_export(survey, &finding, "here and in your shell's profile", "CUDA_CACHE_MAXSIZE",
                    largest);
    survey_report(survey, &finding);
    return true;
}

static void report_unseen(struct survey *survey, const struct arch *gpu) {
    struct finding finding = survey_finding(survey, "jit-cache-unknown", false, gpu);
    finding.report.summary = "Windows's variables cannot be seen from here, so the driver's cache "
                             "there may be disabled or unwritable.";
    finding.report.symptom = SYMPTOM;
    finding.report.remedy =
        "CUDA_CACHE_DISABLE must not be 1, and CUDA_CACHE_PATH, if it is set, must be writable.";
    finding_add_cmd_step(&finding, "list those that are set",
                         (const char *const[]){"set", "CUDA_CACHE", NULL});
    survey_report(survey, &finding);
}

void check_jit_cache(struct survey *survey, const struct troubles *troubles) {
    const struct troubled *troubled = troubles->troubled;
    uint64_t ptx_size = troubled[TROUBLE_CURABLE_JIT].ptx_size +
                        troubled[TROUBLE_LASTING_JIT].ptx_size +
                        troubled[TROUBLE_NVIDIA_JIT].ptx_size;
    if (!ptx_size || !(survey->is_local || (survey->root && survey->windows)))
        return;
    if (is_on(survey, "CUDA_DISABLE_PTX_JIT")) {
        report_switch(survey, "jit-disabled", troubles->gpu, FATBIN_EFFECT_FAILS,
                      "CUDA_DISABLE_PTX_JIT",
                      "The driver may not compile PTX, so the modules that have nothing else for "
                      "this GPU will not load.",
                      "CUDA_ERROR_JIT_COMPILATION_DISABLED");
    } else if (is_on(survey, "CUDA_CACHE_DISABLE")) {
        report_switch(
            survey, "jit-cache-disabled", troubles->gpu, FATBIN_EFFECT_SLOWS, "CUDA_CACHE_DISABLE",
            "The driver's cache is off, so what the driver compiles is not kept.", SYMPTOM);
    } else if (survey->is_local) {
        report_if_small(survey, troubles->gpu, ptx_size);
        /* A container's home is given to it when it starts. */
        if (!survey->view)
            check_place(survey, troubles->gpu);
    } else if (!report_if_small(survey, troubles->gpu, ptx_size)) {
        report_unseen(survey, troubles->gpu);
    }
}

void check_jit_variables(struct survey *survey) {
    if (survey->binaries.count && is_on(survey, "CUDA_FORCE_PTX_JIT"))
        report_switch(survey, "jit-forced", NULL, FATBIN_EFFECT_MAY_FAIL, "CUDA_FORCE_PTX_JIT",
                      "The driver is told to ignore all machine code, so no patch has any effect.",
                      "a long wait even after a patch, or " SYMPTOM_NO_KERNEL_IMAGE);
}
