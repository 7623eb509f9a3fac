/* What the driver is too old or too new for. */
#include "doctor/checks.h"
#include "doctor/phrases.h"

static void add_shares(struct survey *survey, struct finding *finding,
                       const struct troubled *troubled, const char *what) {
    FOR_EACH (share, &troubled->shares)
        finding_add_evidence(finding, "%s, with %s for driver %u or later",
                             phrase_share(survey, share), what, share->driver);
}

static void check_age(struct survey *survey, const struct troubles *troubles) {
    const struct troubled *troubled = &troubles->troubled[TROUBLE_SASS_BEYOND_DRIVER];
    unsigned for_gpu = arch_first_driver(troubles->gpu->number);
    unsigned needed = MAX(for_gpu, troubled->driver);
    FOR_EACH (framework, &survey->frameworks)
        needed = MAX(needed, driver_for_cuda(framework->cuda_major));
    if (needed <= survey->driver)
        return;
    struct finding finding = survey_finding(survey, "driver-too-old", true, troubles->gpu);
    finding.report.summary = finding_text(&finding, "This needs driver %u or later.", needed);
    finding.report.symptom = "\"CUDA driver version is insufficient for CUDA runtime version\", or "
                             "CUDA_ERROR_INVALID_IMAGE";
    phrase_add_driver(survey, &finding);
    if (for_gpu > survey->driver)
        finding_add_evidence(&finding, "the first that knows this GPU is %u", for_gpu);
    FOR_EACH (each, &survey->frameworks) {
        unsigned for_cuda = driver_for_cuda(each->cuda_major);
        if (for_cuda > survey->driver)
            finding_add_evidence(&finding, "%s was built with CUDA %u, which needs %u", each->title,
                                 each->cuda_major, for_cuda);
    }
    add_shares(survey, &finding, troubled, "machine code");
    /* A driver loads machine code from every release of its CUDA's major version. */
    unsigned major = release_of_driver(survey->driver).major;
    finding.report.remedy =
        phrase_driver_remedy(&finding, troubles->gpu, needed,
                             for_gpu > survey->driver ? ""
                             : major ? SURVEY_FORMAT(survey, "install builds for CUDA %u", major)
                                     : "install builds for an older CUDA");
    survey_report(survey, &finding);
}

static bool report_if_dropped(struct survey *survey, const struct arch *gpu) {
    struct fact last = fact_about(FACT_LAST_DRIVER, gpu->number);
    if (!last.version || survey->driver / 10 <= last.version / 10)
        return false;
    struct finding finding = survey_finding(survey, "driver-too-new", true, gpu);
    finding.report.summary = finding_text(
        &finding, "Driver %u has dropped this GPU, so no program can use it.", survey->driver);
    finding.report.symptom = finding_text(
        &finding,
        "\"supported through the NVIDIA %u.xx Legacy drivers\", or \"NVIDIA-SMI has failed\"",
        last.version);
    phrase_add_driver(survey, &finding);
    finding_add_evidence(&finding, "the %u series was the last to know this GPU (from %s)",
                         last.version, last.source);
    finding.report.remedy = finding_text(
        &finding, "Install a driver of the %u series. No patch can help.", last.version);
    survey_report(survey, &finding);
    return true;
}

static void report_new_ptx(struct survey *survey, const struct troubles *troubles,
                           const struct troubled *troubled) {
    struct finding finding = survey_finding(survey, "ptx-newer-than-driver", true, troubles->gpu);
    finding.report.summary =
        finding_text(&finding, "In %s the driver must compile PTX that is newer than itself.",
                     phrase_modules(survey, troubled->modules));
    finding.report.symptom = "\"the provided PTX was compiled with an unsupported toolchain\"";
    phrase_add_driver(survey, &finding);
    add_shares(survey, &finding, troubled, "PTX");
    bool curable = false;
    FOR_EACH (share, &troubled->shares)
        curable |=
            share->patched_driver &&
            MAX(share->patched_driver, arch_first_driver(troubles->gpu->number)) <= survey->driver;
    finding.report.remedy =
        phrase_driver_remedy(&finding, troubles->gpu, troubled->driver,
                             curable ? "compile the PTX ahead, so that the driver need not"
                                     : "install builds for an older CUDA");
    if (curable)
        step_add_arch(survey, &finding, "patch it for this driver", 0, survey->driver);
    survey_report(survey, &finding);
}

/* Only where not every driver for the GPU would do. */
static void check_unknown(struct survey *survey, const struct troubles *troubles) {
    const struct troubled *troubled = troubles->troubled;
    unsigned needed =
        MAX(troubled[TROUBLE_CURABLE_JIT].driver, troubled[TROUBLE_LASTING_JIT].driver);
    if (needed <= arch_first_driver(troubles->gpu->number))
        return;
    struct finding finding = survey_finding(survey, "driver-unknown", false, troubles->gpu);
    finding.report.summary = finding_text(
        &finding, "The PTX needs driver %u or later, and the driver's version is not known here.",
        needed);
    finding.report.remedy = "Give the version that nvidia-smi shows with --driver.";
    survey_report(survey, &finding);
}

void check_driver(struct survey *survey, const struct troubles *troubles) {
    if (report_if_dropped(survey, troubles->gpu))
        return;
    if (survey->driver)
        check_age(survey, troubles);
    else
        check_unknown(survey, troubles);
    if (troubles->troubled[TROUBLE_PTX_BEYOND_DRIVER].shares.count)
        report_new_ptx(survey, troubles, &troubles->troubled[TROUBLE_PTX_BEYOND_DRIVER]);
}
