/* Modules that cannot run on the GPU at all. */
#include "doctor/checks.h"
#include "doctor/frameworks.h"
#include "doctor/installer.h"
#include "doctor/phrases.h"

static const char *list_arches(struct survey *survey, const arch_list *arches) {
    const char *text = "";
    FOR_EACH (arch, arches)
        text = SURVEY_FORMAT(survey, "%s%s%s", text, text[0] ? " " : "", arch_name(*arch).text);
    return text;
}

static void add_code_list(struct survey *survey, struct finding *finding,
                          const struct troubles *troubles, const struct troubled *troubled) {
    FOR_EACH (share, &troubled->shares) {
        const struct code *code = troubles_code_of(troubles, share);
        bool has_ptx = code->ptx.count > 0;
        const char *arches = list_arches(survey, has_ptx ? &code->ptx : &code->sass);
        finding_add_evidence(finding, "%s: %s%s", phrase_share(survey, share),
                             fatbin_reason_info(share->reason)->explanation,
                             arches[0] ? SURVEY_FORMAT(survey, " (%s for %s)",
                                                       has_ptx ? "PTX" : "machine code", arches)
                                       : "");
    }
}

/* Whether the GPU is older or newer than all that the modules were built for. */
static const char *phrase_age(const struct troubles *troubles, const struct share *share) {
    const struct code *code = troubles_code_of(troubles, share);
    const arch_list *arches = code->ptx.count ? &code->ptx : &code->sass;
    if (arches->count && arches->items[0].number > troubles->gpu->number)
        return " The GPU is older than this build.";
    if (arches->count && arches->items[arches->count - 1].number < troubles->gpu->number)
        return " The GPU is newer than this build.";
    return "";
}

static const char *advise_torch(struct survey *survey, struct finding *finding,
                                const struct arch *gpu) {
    const struct framework *torch = &survey->frameworks.items[FRAMEWORK_TORCH];
    struct fact release = fact_about(FACT_FIRST_TORCH, gpu->number);
    unsigned cuda = fact_about(FACT_TORCH_CUDA, gpu->number).version;
    unsigned last = fact_about(FACT_LAST_TORCH, gpu->number).version;
    unsigned from_pypi = fact_about(FACT_FIRST_PYPI_TORCH, gpu->number).version;
    unsigned last_from_pypi = fact_about(FACT_LAST_PYPI_TORCH, gpu->number).version;
    if (!release.version)
        return SURVEY_FORMAT(survey,
                             "No current build of PyTorch serves this GPU. Build it from source, "
                             "with TORCH_CUDA_ARCH_LIST=%u.%u and %s.",
                             gpu->number / 10, gpu->number % 10, phrase_cuda_range(survey, gpu, 0));
    const char *limit =
        last_from_pypi ? SURVEY_FORMAT(survey, ",<%s", version_name(last_from_pypi + 1).text) : "";
    if (from_pypi && !survey->windows && !(torch->package && torch->package->from_conda))
        installer_add_wheels(
            survey, finding, "install such a build",
            ONLY(SURVEY_FORMAT(survey, "torch>=%s%s", version_name(from_pypi).text, limit)));
    return SURVEY_FORMAT(survey,
                         "Install a CUDA %s build (cu%u%u) of PyTorch %s, and the extensions that "
                         "were built for it.",
                         version_name(cuda).text, version_major(cuda), cuda % 100,
                         phrase_range(survey, release.version, last));
}

static const char *advise_other_build(struct survey *survey, struct finding *finding,
                                      const struct troubled *troubled, const struct arch *gpu) {
    FOR_EACH (share, &troubled->shares) {
        if (frameworks_owner(survey, survey_location(survey, share->binary)) ==
            &survey->frameworks.items[FRAMEWORK_TORCH])
            return advise_torch(survey, finding, gpu);
    }
    return SURVEY_FORMAT(survey,
                         "Install a build that supports this GPU, or build from source with %s.",
                         phrase_cuda_range(survey, gpu, 0));
}

/* Unless another build is on offer. Gives what more the user must accept. */
static const char *offer_patch(struct survey *survey, struct finding *finding, const char *purpose,
                               const struct troubled *troubled) {
    if (!finding->steps.count)
        step_add_arch(survey, finding, purpose,
                      troubled->consent ? troubled->consent : troubled->cure, 0);
    return troubled->consent & FATBIN_DROP_SIGNATURE
               ? " A patch also voids a signature here, and some Windows policies (Smart App "
                 "Control, WDAC) block unsigned files."
               : "";
}

static void report_no_code(struct survey *survey, const struct troubles *troubles,
                           const struct troubled *troubled) {
    struct finding finding = survey_finding(survey, "no-kernel-image", true, troubles->gpu);
    size_t lowerable = troubled->lowerable;
    finding.report.summary = finding_text(
        &finding,
        "In %s there is neither machine code for this GPU nor PTX "
        "that the driver can compile for it.%s",
        phrase_modules(survey, troubled->modules), phrase_age(troubles, troubled->shares.items));
    finding.report.symptom = SYMPTOM_NO_KERNEL_IMAGE;
    add_code_list(survey, &finding, troubles, troubled);
    const char *advice = advise_other_build(survey, &finding, troubled, troubles->gpu);
    if (lowerable) {
        finding.report.remedy = finding_text(
            &finding,
            "%s Or compile the PTX of %s with --allow-lowering, at the risk that the code "
            "assumes the newer GPU's resources; compare results with a CPU run.%s%s",
            advice, phrase_modules(survey, lowerable),
            lowerable < troubled->modules
                ? " Operations that use the other modules will still fail."
                : "",
            offer_patch(survey, &finding, "try that", troubled));
    } else {
        finding.report.remedy = finding_text(&finding, "%s No patch can help.", advice);
    }
    survey_report(survey, &finding);
}

static void report_perhaps_no_code(struct survey *survey, const struct troubles *troubles,
                                   const struct troubled *troubled) {
    struct finding finding = survey_finding(survey, "perhaps-no-kernel-image", true, troubles->gpu);
    finding.report.effect = FATBIN_EFFECT_MAY_FAIL;
    finding.report.summary = finding_text(
        &finding, "In %s there is no code that is known to run on this GPU. Only a run can tell.",
        phrase_modules(survey, troubled->modules));
    finding.report.symptom = SYMPTOM_NO_KERNEL_IMAGE;
    add_code_list(survey, &finding, troubles, troubled);
    finding.report.remedy =
        finding_text(&finding, "Try the program first. If you get that error: %s",
                     advise_other_build(survey, &finding, troubled, troubles->gpu));
    survey_report(survey, &finding);
}

static void report_mislabelled_ptx(struct survey *survey, const struct troubles *troubles,
                                   const struct troubled *troubled) {
    struct finding finding = survey_finding(survey, "invalid-ptx", true, troubles->gpu);
    finding.report.summary =
        finding_text(&finding,
                     "In %s the driver will pick PTX that is labelled as fit for this GPU, but "
                     "whose text names one other GPU, so loading it fails.",
                     phrase_modules(survey, troubled->modules));
    finding.report.symptom = "CUDA_ERROR_INVALID_PTX";
    FOR_EACH (share, &troubled->shares)
        finding_add_evidence(&finding, "%s", phrase_share(survey, share));
    bool needs_driver = troubled_with(troubled, FATBIN_REASON_NO_SOUND_PTXAS) > 0;
    finding.report.remedy =
        finding_text(&finding,
                     "add-arch compiles that PTX for this GPU, and ptxas refuses any that really "
                     "needs the other one.%s%s",
                     needs_driver ? " Some of it needs driver 580 first, since every ptxas for an "
                                    "older one could miscompile it."
                                  : "",
                     offer_patch(survey, &finding, "patch it", troubled));
    survey_report(survey, &finding);
}

static void report_tied_ptx(struct survey *survey, const struct troubles *troubles,
                            const struct troubled *troubled) {
    struct finding finding = survey_finding(survey, "ptx-for-one-gpu", true, troubles->gpu);
    finding.report.summary = finding_text(
        &finding,
        "In %s the only PTX is tied to another GPU, so the driver cannot compile it for this one.",
        phrase_modules(survey, troubled->modules));
    finding.report.symptom = "CUDA_ERROR_INVALID_PTX, or " SYMPTOM_NO_KERNEL_IMAGE;
    add_code_list(survey, &finding, troubles, troubled);
    const char *advice = advise_other_build(survey, &finding, troubled, troubles->gpu);
    finding.report.remedy = finding_text(
        &finding,
        "%s Or compile that PTX with --allow-retarget, at the risk that its source branched on "
        "the other GPU's features; compare results with a CPU run.%s",
        advice, offer_patch(survey, &finding, "try that", troubled));
    survey_report(survey, &finding);
}

static void report_nvidia_without_code(struct survey *survey, const struct troubles *troubles,
                                       const struct troubled *troubled) {
    struct finding finding =
        survey_finding(survey, "nvidia-no-kernel-image", troubled->sets_status, troubles->gpu);
    finding.report.summary = "Some of NVIDIA's libraries have no code at all for this GPU. Whether "
                             "the program calls them cannot be told from the files.";
    finding.report.symptom = SYMPTOM_NO_KERNEL_IMAGE;
    FOR_EACH (share, &troubled->shares)
        finding_add_evidence(&finding, "%s", phrase_share(survey, share));
    finding.report.remedy = "If it does, install versions of them that were built for this GPU.";
    survey_report(survey, &finding);
}

static void report_some_without_code(struct survey *survey, const struct troubles *troubles,
                                     const struct troubled *troubled) {
    struct finding finding =
        survey_finding(survey, "some-modules-without-code", false, troubles->gpu);
    finding.report.summary =
        "Files or packages that otherwise run on this GPU have some modules with no code "
        "for it. Those probably serve only other GPUs, but only a run can tell.";
    finding.report.symptom = SYMPTOM_NO_KERNEL_IMAGE ", from a few operations";
    add_code_list(survey, &finding, troubles, troubled);
    survey_report(survey, &finding);
}

void check_code(struct survey *survey, const struct troubles *troubles) {
    static void (*const reports[TROUBLE_COUNT])(struct survey *, const struct troubles *,
                                                const struct troubled *) = {
        [TROUBLE_NO_CODE] = report_no_code,
        [TROUBLE_PERHAPS_NO_CODE] = report_perhaps_no_code,
        [TROUBLE_SOME_WITHOUT_CODE] = report_some_without_code,
        [TROUBLE_NVIDIA_NO_CODE] = report_nvidia_without_code,
        [TROUBLE_MISLABELLED_PTX] = report_mislabelled_ptx,
        [TROUBLE_TIED_PTX] = report_tied_ptx,
    };
    for (size_t i = 0; i < TROUBLE_COUNT; i++) {
        if (reports[i] && troubles->troubled[i].shares.count)
            reports[i](survey, troubles, &troubles->troubled[i]);
    }
}
