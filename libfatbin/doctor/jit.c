/* PTX that the driver will compile at start-up. */
#include "decide/advice.h"
#include "doctor/checks.h"
#include "doctor/phrases.h"

#define SYMPTOM_WAIT "a long wait at the first use of the GPU"

static void add_shares(struct survey *survey, struct finding *finding,
                       const struct troubled *troubled, bool with_reason) {
    FOR_EACH (share, &troubled->shares)
        finding_add_evidence(finding, "%s, %s of PTX%s%s", phrase_share(survey, share),
                             phrase_size(survey, share->ptx_size), with_reason ? ": " : "",
                             with_reason ? fatbin_reason_info(share->reason)->explanation : "");
}

static struct finding start(struct survey *survey, const char *name,
                            const struct troubles *troubles, const struct troubled *troubled,
                            const char *ending) {
    struct finding finding = survey_finding(survey, name, troubled->sets_status, troubles->gpu);
    finding.report.effect = FATBIN_EFFECT_SLOWS;
    finding.report.summary = finding_text(&finding,
                                          "The driver will compile up to %s of PTX for this GPU, "
                                          "in %s %s. That takes time, and causes no error.",
                                          phrase_size(survey, troubled->ptx_size),
                                          phrase_modules(survey, troubled->modules), ending);
    finding.report.symptom = SYMPTOM_WAIT;
    return finding;
}

static void report_curable(struct survey *survey, const struct troubles *troubles,
                           const struct troubled *troubled) {
    struct finding finding =
        start(survey, "jit", troubles, troubled, "that add-arch can compile ahead");
    if (survey->frameworks.items[FRAMEWORK_TENSORFLOW].has_gpu_code)
        finding.report.symptom =
            "\"CUDA kernels will be jit-compiled from PTX\", and " SYMPTOM_WAIT;
    add_shares(survey, &finding, troubled, false);
    finding.report.remedy = troubled->cure
                                ? "Compile it once, and keep the machine code in a sidecar store "
                                  "where a file cannot be patched."
                                : "Compile it once, and store the machine code in the files.";
    step_add_arch(survey, &finding, "patch them", troubled->cure, 0);
    if (troubled->consent)
        step_add_arch(survey, &finding, "or, if unsigned files are allowed", troubled->consent, 0);
    survey_report(survey, &finding);
}

static void report_lasting(struct survey *survey, const struct troubles *troubles,
                           const struct troubled *troubled) {
    struct finding finding =
        start(survey, "jit-unpatchable", troubles, troubled, "that add-arch will leave");
    add_shares(survey, &finding, troubled, true);
    finding.report.remedy = fatbin_reason_info(troubled->shares.items[0].reason)->remedy;
    if (troubled->consent)
        step_add_arch(survey, &finding, "if unsigned files are allowed", troubled->consent, 0);
    survey_report(survey, &finding);
}

static void report_nvidia(struct survey *survey, const struct troubles *troubles,
                          const struct troubled *troubled) {
    struct finding finding =
        start(survey, "jit-in-nvidia-libraries", troubles, troubled, "of NVIDIA's own libraries");
    add_shares(survey, &finding, troubled, false);
    finding.report.remedy =
        "NVIDIA's licence forbids changing them. Once they are installed, a sidecar store can keep "
        "their machine code. Or install versions that were built for this GPU, if the framework "
        "accepts them.";
    if (troubled->cure)
        step_add_arch(survey, &finding, PURPOSE_FOR_NVIDIAS, troubled->cure, 0);
    survey_report(survey, &finding);
}

void check_jit(struct survey *survey, const struct troubles *troubles) {
    const struct troubled *troubled = troubles->troubled;
    if (troubled[TROUBLE_CURABLE_JIT].shares.count)
        report_curable(survey, troubles, &troubled[TROUBLE_CURABLE_JIT]);
    if (troubled[TROUBLE_LASTING_JIT].shares.count)
        report_lasting(survey, troubles, &troubled[TROUBLE_LASTING_JIT]);
    if (troubled[TROUBLE_NVIDIA_JIT].shares.count)
        report_nvidia(survey, troubles, &troubled[TROUBLE_NVIDIA_JIT]);
}
