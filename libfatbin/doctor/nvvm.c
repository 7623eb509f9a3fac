/* NVVM, which Numba and others have write PTX as they run, against the driver. */
#include "doctor/checks.h"
#include "doctor/compiler.h"
#include "doctor/installer.h"
#include "doctor/loader.h"
#include "doctor/phrases.h"
#include "doctor/shared_libraries.h"

#define IN_TOOLKIT "nvvm/lib64/libnvvm.so*:nvvm/bin/nvvm64_*.dll:nvvm/bin/x64/nvvm64_*.dll"

/* In Numba's order: conda's, that of NVIDIA's wheels, and then the toolkit's. */
static const char *find_nvvm(struct survey *survey) {
    string_list found = {0};
    survey_expand(survey, survey->root, IN_TOOLKIT ":lib/libnvvm.so*", &found);
    survey_expand(survey, survey_join(survey, survey->root, "Library"),
                  IN_TOOLKIT ":bin/nvvm64_*.dll", &found);
    FOR_EACH (site, &survey->sites) {
        survey_expand(survey, survey_join(survey, *site, "nvidia/cuda_nvcc"), IN_TOOLKIT, &found);
        survey_expand(survey, *site, "nvidia/cu[0-9]*/lib/libnvvm.so*", &found);
    }
    if (survey->is_local) {
        survey_expand(survey, survey_variable(survey, "CUDA_HOME"), IN_TOOLKIT, &found);
        survey_expand(survey, survey_variable(survey, "CUDA_PATH"), IN_TOOLKIT, &found);
    }
    if (!survey->windows)
        survey_expand(survey, survey_join(survey, survey_system_root(survey), "usr/local/cuda"),
                      IN_TOOLKIT, &found);
    return found.count ? found.items[0] : NULL;
}

/* Numba alone is more often there for the CPU. */
static const char *find_user(struct survey *survey, bool *is_certain) {
    *is_certain = true;
    if (survey_package(survey, "numba-cuda", true) || survey_package(survey, "numba-cuda", false))
        return "numba-cuda";
    FOR_EACH (library, &survey->libraries) {
        FOR_EACH (name, &(*library)->needs.libraries) {
            if (!(*library)->nvidia && strstr(*name, "nvvm"))
                return (*library)->name;
        }
    }
    *is_certain = false;
    return survey_package(survey, "numba", true) || survey_package(survey, "numba", false)
               ? "Numba's CUDA target"
               : NULL;
}

static void add_pin(struct survey *survey, struct finding *finding, const struct compiler *nvvm,
                    unsigned first, unsigned cuda) {
    if (!path_beneath(survey->root, nvvm->path))
        return;
    if (survey_is_from_wheel(nvvm->path)) {
        const char *part = version_major(cuda) < 13 ? "cuda-nvcc" : "nvvm";
        if (version_major(cuda) == version_major(nvvm->release))
            installer_add_wheels(survey, finding, "pin it",
                                 ONLY(installer_nvidia_wheel(survey, part, first, cuda)));
        return;
    }
    const char *package = version_major(cuda) < 12 ? "cudatoolkit" : "cuda-version";
    installer_add_conda(survey, finding, "pin it",
                        ONLY(SURVEY_FORMAT(survey, "%s=%s", package, version_name(cuda).text)));
}

void check_nvvm(struct survey *survey, const struct arch *gpu) {
    bool is_certain;
    const char *user = survey->root && survey->driver ? find_user(survey, &is_certain) : NULL;
    if (!user)
        return;
    struct compiler nvvm = compiler_at(survey, find_nvvm(survey), gpu);
    unsigned needed = compiler_driver_for_ptx(&nvvm);
    if (needed <= survey->driver)
        return;
    struct release release = release_of_driver(survey->driver);
    unsigned cuda = VERSION(release.major, release.minor);
    bool is_own = path_beneath(survey->root, nvvm.path) != NULL;
    struct finding finding =
        survey_finding(survey, "nvvm-newer-than-driver", is_certain || is_own, gpu);
    /* A user may have nvJitLink compile the PTX, and not the driver. */
    if (!is_certain || loader_find_all(survey, "libnvJitLink.so*:nvJitLink_*.dll", true).count)
        finding.report.effect = FATBIN_EFFECT_MAY_FAIL;
    finding.report.summary = finding_text(
        &finding,
        "NVVM %s writes PTX that driver %u, which is for CUDA %s, cannot compile. " NO_PATCH,
        version_name(nvvm.release).text, survey->driver, version_name(cuda).text);
    finding.report.symptom =
        "CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222), or \"Unsupported .version\"";
    finding_add_evidence(&finding, "%s uses %s", user, survey_shown(survey, nvvm.path));
    phrase_add_driver(survey, &finding);
    unsigned first = MAX(nvvm.first.version, VERSION(release.major, 0));
    const char *other_way =
        SURVEY_FORMAT(survey, "install the NVVM of CUDA %s", phrase_range(survey, first, cuda));
    finding.report.remedy =
        phrase_driver_remedy(&finding, gpu, needed, cuda < first ? "" : other_way);
    if (cuda >= first)
        add_pin(survey, &finding, &nvvm, first, cuda);
    survey_report(survey, &finding);
}
