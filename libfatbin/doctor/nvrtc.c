/* NVRTC, which compiles kernels as a program runs, against the GPU and the driver. */
#include "base/system.h"
#include "doctor/checks.h"
#include "doctor/compiler.h"
#include "doctor/installer.h"
#include "doctor/loader.h"
#include "doctor/needs.h"
#include "doctor/phrases.h"
#include "doctor/shared_libraries.h"

static const char *find_for(struct survey *survey, struct library *library) {
    FOR_EACH (name, &library->needs.libraries) {
        if (!need_is_nvrtc(*name))
            continue;
        const char *path = loader_resolve(survey, &(library_list){&library, 1, 1}, *name);
        return path ? path : loader_find_stray(survey, *name);
    }
    return NULL;
}

/* What it asks for shows in the functions that it imports. */
static void add_library(struct survey *survey, struct library *library) {
    const char *nvrtc = find_for(survey, library);
    if (!nvrtc || !shared_library_symbol(survey, library->path, "nvrtcCompileProgram"))
        return;
    SURVEY_PUSH(survey, &survey->nvrtc_users,
                (struct nvrtc_user){
                    .name = library->name,
                    .nvrtc = nvrtc,
                    .takes_ptx = shared_library_symbol(survey, library->path, "nvrtcGetPTX") &&
                                 !shared_library_symbol(survey, library->path, "nvrtcGetCUBIN"),
                    .adapts = shared_library_symbol(survey, library->path,
                                                    "nvrtcGetSupportedArchs") != NULL,
                });
}

/* The newest that the environment has, for a user whose search cannot be followed. */
static const char *find_own(struct survey *survey) {
    string_list found = loader_find_all(
        survey, "libnvrtc.so*:libnvrtc-[0-9a-f][0-9a-f][0-9a-f]*.so*:nvrtc64_*.dll", true);
    struct compiler newest = {0};
    FOR_EACH (path, &found) {
        struct compiler each = compiler_at(survey, *path, &(struct arch){0});
        newest = each.release >= newest.release ? each : newest;
    }
    return newest.path;
}

static void add_framework(struct survey *survey, const struct framework *framework) {
    const struct description *description = framework->description;
    const char *variable = description->ptx_variable;
    const char *value = variable && survey->is_local ? survey_variable(survey, variable) : NULL;
    struct nvrtc_user user = {.name = framework->title,
                              .use = description->nvrtc,
                              .takes_ptx = value && strcmp(value, "1") == 0};
    FOR_EACH (need, &survey->needs) {
        if (need->framework == framework && need_is_nvrtc(need->name))
            user.nvrtc = need_file(need);
    }
    FOR_EACH (library, &survey->libraries) {
        if (!user.nvrtc && (*library)->owner == framework)
            user.nvrtc = find_for(survey, *library);
    }
    if (!user.nvrtc && !description->opens)
        user.nvrtc = find_own(survey);
    if (user.nvrtc)
        SURVEY_PUSH(survey, &survey->nvrtc_users, user);
}

void nvrtc_survey(struct survey *survey) {
    bool is_explained = false;
    FOR_EACH (framework, &survey->frameworks) {
        enum nvrtc_use use = framework->has_gpu_code ? framework->description->nvrtc : 0;
        is_explained |= use != NVRTC_UNKNOWN;
        if (use != NVRTC_UNKNOWN && use != NVRTC_UNUSED)
            add_framework(survey, framework);
    }
    FOR_EACH (each, &survey->libraries) {
        const struct framework *owner = (*each)->owner;
        if (!(*each)->nvidia && (!owner || owner->description->nvrtc == NVRTC_UNKNOWN))
            add_library(survey, *each);
    }
    /* Python code may call it. */
    const char *own = is_explained || survey->nvrtc_users.count ? NULL : find_own(survey);
    if (own)
        SURVEY_PUSH(survey, &survey->nvrtc_users, (struct nvrtc_user){.nvrtc = own});
}

static bool is_stopped(const struct nvrtc_user *user, const struct compiler *nvrtc,
                       const struct arch *gpu) {
    if (!user->name || !compiler_is_too_old(nvrtc))
        return user->name != NULL;
    if (user->use == NVRTC_FOR_THE_GPU)
        return fact_holds(FACT_TORCH_TRUSTS_NVRTC, nvrtc->release);
    if (user->use == NVRTC_UNKNOWN)
        return !(user->takes_ptx && user->adapts);
    struct arch first_of_generation = {.number = gpu->number / 10 * 10};
    return !user->takes_ptx &&
           (!arch_sass_runs_on(first_of_generation, gpu->number) ||
            nvrtc->release < fact_about(FACT_FIRST_CUDA, first_of_generation.number).version);
}

/* Another release of the same major version has the same name, and so takes its place. */
static void add_replacement(struct survey *survey, struct finding *finding,
                            const struct compiler *nvrtc, unsigned first, unsigned last) {
    unsigned major = version_major(nvrtc->release);
    first = MAX(first, VERSION(major, 0));
    if (version_major(first) != major || (last && last < first) ||
        !path_beneath(survey->root, nvrtc->path))
        return;
    if (survey_is_from_wheel(nvrtc->path))
        installer_add_wheels(survey, finding, "replace it",
                             ONLY(installer_nvidia_wheel(survey, "cuda-nvrtc", first, last)));
    else if (survey_package(survey, "cuda-nvrtc", true))
        installer_add_conda(
            survey, finding, "replace it",
            ONLY(SURVEY_FORMAT(survey, "cuda-version=%s", version_name(last ? last : first).text)));
}

static void report_unfit(struct survey *survey, const struct arch *gpu,
                         const struct nvrtc_user *user, bool fails) {
    struct compiler nvrtc = compiler_at(survey, user->nvrtc, gpu);
    bool is_old = compiler_is_too_old(&nvrtc);
    struct finding finding = survey_finding(survey, "nvrtc-unfit", fails, gpu);
    /* What a library of no known kind asks for is not certain. */
    if (fails && is_old && user->use == NVRTC_UNKNOWN)
        finding.report.effect = FATBIN_EFFECT_MAY_FAIL;
    finding.report.summary =
        fails ? finding_text(&finding,
                             "%s compiles kernels as it runs, with an NVRTC that does not know "
                             "this GPU. " NO_PATCH,
                             user->name)
              : finding_text(&finding,
                             "NVRTC, which compiles kernels as a program runs, does not know this "
                             "GPU.%s",
                             is_old ? " A program that asks it for an older GPU's code still works."
                                    : "");
    finding.report.symptom = finding_text(
        &finding, "\"nvrtc: error: invalid value for --gpu-architecture (-arch)\"%s",
        is_old && user->use == NVRTC_FOR_ITS_NEWEST_GPU ? ", or CUDA_ERROR_NO_BINARY_FOR_GPU" : "");
    compiler_add_evidence(survey, &finding, &nvrtc);
    bool same_major = is_old && version_major(nvrtc.first.version) == version_major(nvrtc.release);
    finding.report.remedy =
        finding_text(&finding, "Install the NVRTC of %s%s.", phrase_cuda_range(survey, gpu, 0),
                     same_major ? "" : ", and packages that were built for that CUDA");
    add_replacement(survey, &finding, &nvrtc, nvrtc.first.version, nvrtc.last.version);
    survey_report(survey, &finding);
}

static bool report_if_beyond_driver(struct survey *survey, const struct arch *gpu,
                                    const struct nvrtc_user *user, const struct compiler *nvrtc) {
    unsigned needed = compiler_driver_for_ptx(nvrtc);
    if (!user->takes_ptx || !survey->driver || needed <= survey->driver)
        return false;
    struct release release = release_of_driver(survey->driver);
    unsigned cuda = VERSION(release.major, release.minor);
    struct finding finding = survey_finding(survey, "nvrtc-newer-than-driver", true, gpu);
    finding.report.summary = finding_text(
        &finding,
        "NVRTC %s writes PTX that driver %u, which is for CUDA %s, cannot compile. " NO_PATCH,
        version_name(nvrtc->release).text, survey->driver, version_name(cuda).text);
    finding.report.symptom = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222)";
    finding_add_evidence(&finding, "%s asks %s for PTX", user->name,
                         survey_shown(survey, nvrtc->path));
    phrase_add_driver(survey, &finding);
    unsigned first = MAX(nvrtc->first.version, VERSION(release.major, 0));
    const char *other_way =
        release.major != version_major(nvrtc->release)
            ? SURVEY_FORMAT(survey, "install builds for %s", phrase_cuda_range(survey, gpu, cuda))
            : SURVEY_FORMAT(survey, "install the NVRTC of CUDA %s",
                            phrase_range(survey, first, cuda));
    finding.report.remedy =
        phrase_driver_remedy(&finding, gpu, needed, cuda < first ? "" : other_way);
    add_replacement(survey, &finding, nvrtc, first, cuda);
    survey_report(survey, &finding);
    return true;
}

/* One finding of each kind says all that there is to do. */
void check_nvrtc(struct survey *survey, const struct arch *gpu) {
    const struct nvrtc_user *worst = NULL;
    bool fails = false;
    bool is_beyond_driver = false;
    struct compiler nvrtc = {0};
    FOR_EACH (user, &survey->nvrtc_users) {
        if (!nvrtc.path || strcmp(nvrtc.path, user->nvrtc) != 0)
            nvrtc = compiler_at(survey, user->nvrtc, gpu);
        if (compiler_is_unfit(&nvrtc) && !fails) {
            worst = user;
            fails = is_stopped(user, &nvrtc, gpu);
        } else if (!compiler_is_unfit(&nvrtc) && !is_beyond_driver) {
            is_beyond_driver = report_if_beyond_driver(survey, gpu, user, &nvrtc);
        }
    }
    if (worst)
        report_unfit(survey, gpu, worst, fails);
}
