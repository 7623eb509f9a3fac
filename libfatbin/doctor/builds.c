/* What kind of build a framework is: one for the CPU, or one that has been patched. */
#include "doctor/checks.h"
#include "doctor/frameworks.h"
#include "doctor/library_sets.h"
#include "doctor/phrases.h"

static bool has_gpu_code(struct survey *survey, bool nvidia) {
    FOR_EACH (binary, &survey->binaries) {
        if (gpu_file_of(*binary)->key.is_nvidias == nvidia &&
            gpu_file_of(*binary)->task->plan.modules.count &&
            library_set_loads(survey, survey_location(survey, *binary), NULL))
            return true;
    }
    return false;
}

/* Beside another framework that does use the GPU, it may well be meant. */
static void report_cpu_build(struct survey *survey, const struct framework *framework) {
    struct finding finding =
        survey_finding(survey, "cpu-only-build", !has_gpu_code(survey, false), NULL);
    finding.report.summary = finding_text(
        &finding, "%s was built without CUDA, so it will use no NVIDIA GPU.", framework->title);
    finding.report.symptom = framework->description->cpu_symptom;
    finding_add_evidence(&finding, "%s holds no GPU code, and names no version of CUDA",
                         survey_shown(survey, framework->directory));
    finding.report.remedy =
        framework == &survey->frameworks.items[FRAMEWORK_TENSORFLOW] && survey->windows
            ? "Install a CUDA build. The last official one for Windows is 2.10; "
              "later ones need WSL."
            : "Install a CUDA build.";
    survey_report(survey, &finding);
}

void check_builds(struct survey *survey) {
    bool explained = has_gpu_code(survey, false) || has_gpu_code(survey, true);
    FOR_EACH (framework, &survey->frameworks) {
        if (framework->title && framework->description->cpu_symptom && !framework->has_gpu_code &&
            !framework->cuda) {
            report_cpu_build(survey, framework);
            explained = true;
        }
    }
    if (explained || survey->nvrtc_users.count)
        return;
    struct finding finding = survey_finding(survey, "no-gpu-code", false, NULL);
    finding.report.summary = "No CUDA code was found here.";
    finding.report.remedy = "Check that this is what the program runs from.";
    survey_report(survey, &finding);
}

static bool is_in_trouble(struct survey *survey, const struct troubles *troubles,
                          const struct framework *framework) {
    for (size_t i = 0; i < TROUBLE_COUNT; i++) {
        FOR_EACH (share, &troubles->troubled[i].shares) {
            if (frameworks_owner(survey, survey_location(survey, share->binary)) == framework)
                return true;
        }
    }
    return false;
}

void check_patches(struct survey *survey, const struct troubles *troubles) {
    FOR_EACH (framework, &survey->frameworks) {
        if (!framework->title || !framework->description->patched_symptom)
            continue;
        struct finding finding = survey_finding(survey, "already-patched", false, troubles->gpu);
        FOR_EACH (binary, &survey->binaries) {
            size_t count = frameworks_owner(survey, survey_location(survey, *binary)) == framework
                               ? troubles_additions(troubles, *binary)
                               : 0;
            if (count)
                finding_add_evidence(&finding, "%s: fatpatch added machine code to %s",
                                     (*binary)->name, phrase_modules(survey, count));
        }
        if (!finding.failed &&
            (!finding.evidence.count || is_in_trouble(survey, troubles, framework)))
            continue;
        finding.report.summary = finding_text(
            &finding,
            "%s is already patched for this GPU. It will still warn that it was not built for it: "
            "that comes from a list fixed at build time, not from the code.",
            framework->title);
        finding.report.symptom = framework->description->patched_symptom;
        finding.report.remedy = "Ignore the warning.";
        survey_report(survey, &finding);
    }
}
