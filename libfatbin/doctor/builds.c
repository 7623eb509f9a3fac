/* What kind of build a framework is: one for the CPU, one from a faulty ptxas, or a patched one. */
#include "doctor/checks.h"
#include "doctor/frameworks.h"
#include "doctor/library_sets.h"
#include "doctor/phrases.h"
#include "doctor/shared_libraries.h"
#include "fatbin/faults.h"

/* These generate kernels, and call the driver from Python. */
#define IN_PURE_PYTHON "numba-cuda tinygrad"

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

/* A library that names one of the driver's loaders, and has no module to give it. */
static bool report_if_generated(struct survey *survey) {
    struct finding finding = survey_finding(survey, "generates-code", false, NULL);
    FOR_EACH (library, &survey->libraries) {
        if ((*library)->package && !(*library)->nvidia &&
            shared_library_symbol(survey, (*library)->path, "cuModuleLoadData"))
            finding_add_evidence(&finding, "%s hands modules to the driver", (*library)->name);
    }
    for (int from_conda = 0; from_conda < 2; from_conda++) {
        const struct installed *package = survey_package(survey, IN_PURE_PYTHON, from_conda);
        if (package && !finding.evidence.count)
            finding_add_evidence(&finding, "%s is installed", package->name);
    }
    if (!finding.evidence.count)
        return false;
    finding.report.summary = "No file here holds kernels, since they are generated as the program "
                             "runs. The driver may have to compile them at every start.";
    finding.report.remedy = "If that is slow, record one run, and compile what it generated.";
    finding_add_step(
        &finding, "record it",
        (const char *const[]){"fatpatch", "run", "--record", "usage", "--", "COMMAND", NULL});
    survey_report(survey, &finding);
    return true;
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
    explained |= survey_package(survey, "triton pytorch-triton", false) != NULL;
    if (explained || survey->nvrtc_users.count || report_if_generated(survey))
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

/* NVIDIA has tested its own. */
void check_own_cubins(struct survey *survey, const struct troubles *troubles) {
    struct finding finding =
        survey_finding(survey, "built-with-faulty-ptxas", false, troubles->gpu);
    FOR_EACH (binary, &survey->binaries) {
        const struct built_for *built_for = troubles_built_for(troubles, *binary);
        struct ptxas_version ptxas = built_for->ptxas;
        const char *fault = ptxas.major ? ptxas_fault(ptxas, built_for->arch) : NULL;
        if (!fault || gpu_file_of(*binary)->key.is_nvidias)
            continue;
        if (library_set_counts(survey, *binary, troubles->gpu))
            finding_add_evidence(&finding, "%s: ptxas %u.%u.%u %s", (*binary)->name, ptxas.major,
                                 ptxas.minor, ptxas.patch, fault);
    }
    if (!finding.evidence.count)
        return;
    finding.report.summary =
        "A package's own machine code is from a release of ptxas with a known fault for this GPU. "
        "Few kernels meet it, and whether these do cannot be told.";
    finding.report.remedy = "If results look wrong, compare them with a CPU run, or install a "
                            "build that was made with CUDA 13.5 or later.";
    survey_report(survey, &finding);
}
