/* Libraries that are needed, and that will not be found. */
#include "base/text.h"
#include "doctor/checks.h"
#include "doctor/cudnn_version.h"
#include "doctor/installer.h"
#include "doctor/loader.h"
#include "doctor/needs.h"
#include "doctor/phrases.h"
#include "doctor/settings.h"
#include "tree/nvidia.h"

typedef VECTOR(const struct need *) need_list;

static enum loading loading_of(const struct need *need) {
    return need->framework ? need->framework->loading : LOADING_UNKNOWN;
}

/* Python code loads a package's libraries from NVIDIA's wheels, or imports another package that
 * does, and a library that is loaded is not searched for again. TensorFlow stands alone. */
static bool is_preloaded(const struct survey *survey, const struct need *need) {
    if (need->framework == &survey->frameworks.items[FRAMEWORK_TENSORFLOW] ||
        (!need->package && !need->framework))
        return false;
    FOR_EACH (other, &survey->needs) {
        bool from_wheel = loading_of(other) == LOADING_FROM_WHEELS && other->stray &&
                          survey_is_from_wheel(other->stray);
        if (strcmp(other->name, need->name) == 0 && (other->path || from_wheel))
            return true;
    }
    return false;
}

static bool share_package(const struct need *a, const struct need *b) {
    return a->package && b->package ? strcmp(a->package, b->package) == 0
                                    : strcmp(a->user, b->user) == 0;
}

/* So does a package that has a library for each CUDA. */
static bool finds_other_version(const struct survey *survey, const struct need *need) {
    FOR_EACH (other, &survey->needs) {
        if (need_file(other) && share_package(need, other) &&
            bytes_equal(need_stem(need->name), need_stem(other->name)))
            return true;
    }
    return false;
}

/* A package may have parts that are never loaded, or load its libraries itself. But it cannot load
 * one that is nowhere. */
static bool is_certain(const struct survey *survey, const struct need *need) {
    if (!survey->sees_search_paths || need->is_optional)
        return false;
    if (!need->package || loading_of(need) != LOADING_UNKNOWN)
        return true;
    return !need->stray && survey->sees_all_packages && need_is_essential(need->name) &&
           !finds_other_version(survey, need);
}

/* Those that are lost in that way. If any is certain, only those, so that nothing else is blamed.
 */
static need_list list_lost(struct survey *survey, bool stray, bool *certain) {
    need_list lists[2] = {0};
    FOR_EACH (need, &survey->needs) {
        /* What may never be opened is worth a word only if it is nowhere. */
        if (!need->path && (need->stray != NULL) == stray && !(stray && need->is_optional) &&
            !is_preloaded(survey, need))
            SURVEY_PUSH(survey, &lists[is_certain(survey, need)], need);
    }
    *certain = lists[1].count > 0;
    return lists[*certain];
}

static const char *phrase_symptom(struct finding *finding, const struct survey *survey,
                                  const struct need *need) {
    const struct description *description = need->framework ? need->framework->description : NULL;
    if (description && description->missing_symptom && need->is_opened)
        return finding_text(finding, "%s%s%s", description->missing_symptom, need->name,
                            description->missing_ending);
    if (need->is_opened)
        return finding_text(finding, "a message that %s is not found, or cannot be loaded",
                            need->name);
    return finding_text(finding,
                        survey->windows ? "\"%s is missing\", or \"DLL load failed\""
                                        : "\"%s: cannot open shared object file\"",
                        need->name);
}

static const char *phrase_doubt(const struct survey *survey, const struct finding *finding) {
    return finding->report.is_fault ? ""
           : survey->sees_search_paths
               ? " The package may load them by other means, or not use those parts."
           : survey->windows
               ? " Windows's PATH may lead to them; it cannot be seen from here."
               : " Activating the environment may add to that path; run doctor with it active.";
}

/* Such as libcudart.so.12 where libcudart.so.11.0 is needed. */
static const char *phrase_other_version(struct survey *survey, const char *name) {
    struct bytes stem = need_is_cudnn(name) ? bytes_of_text(survey->windows ? "cudnn" : "libcudnn")
                                            : need_stem(name);
    string_list others = loader_find_all(
        survey,
        SURVEY_FORMAT(survey, survey->windows ? "%.*s64_*.dll" : "%.*s.so.*", TEXT_ARGUMENT(stem)),
        false);
    FOR_EACH (other, &others) {
        if (library_name_number(*other) != library_name_number(name))
            return SURVEY_FORMAT(survey, "; %s is another version", survey_shown(survey, *other));
    }
    return "";
}

/* What packages were built for, and which of it is missing. */
struct wants {
    unsigned cuda_major;
    unsigned cudnn_major; /* 0 unless cuDNN is missing. */
    bool lacks_toolkit;
    string_list parts; /* As NVIDIA's wheels name them. */
};

static void add_part(struct survey *survey, struct wants *wants, const char *name) {
    static const char *const parts[][2] = {
        {"cudart", "cuda-runtime"}, {"nvrtc", "cuda-nvrtc"},  {"cublas", "cublas"},
        {"cublaslt", "cublas"},     {"cufft", "cufft"},       {"curand", "curand"},
        {"cusolver", "cusolver"},   {"cusparse", "cusparse"}, {"nvjitlink", "nvjitlink"},
        {"nccl", "nccl"},           {"nvjpeg", "nvjpeg"},
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        bool is_new = nvidia_library_is(name, parts[i][0]);
        FOR_EACH (part, &wants->parts)
            is_new = is_new && strcmp(*part, parts[i][1]) != 0;
        if (is_new)
            SURVEY_PUSH(survey, &wants->parts, parts[i][1]);
    }
}

/* That which its package was built for; 0 if unknown. */
static unsigned cuda_major_of(const struct survey *survey, const struct need *need) {
    unsigned major = need->framework ? need->framework->cuda_major : 0;
    FOR_EACH (other, &survey->needs) {
        if (!major && share_package(need, other))
            major = library_cuda_major(other->name);
    }
    return major;
}

/* One command serves all the packages that were built for the first one's CUDA. */
static struct wants gather_wants(struct survey *survey, const need_list *lost) {
    const struct need *first = lost->items[0];
    struct wants wants = {.cuda_major = cuda_major_of(survey, first)};
    FOR_EACH (need, lost) {
        bool is_for_same_cuda =
            wants.cuda_major && cuda_major_of(survey, *need) == wants.cuda_major;
        if (!share_package(first, *need) && !is_for_same_cuda)
            continue;
        if (need_is_cudnn((*need)->name))
            wants.cudnn_major = library_name_number((*need)->name);
        else
            wants.lacks_toolkit = true;
        add_part(survey, &wants, (*need)->name);
    }
    return wants;
}

/* NVIDIA's packages of two versions overwrite each other's files. */
static bool advise_if_at_odds(struct survey *survey, struct finding *finding,
                              const struct need *first, const struct wants *wants) {
    FOR_EACH (other, &survey->frameworks) {
        bool by_cuda = wants->cuda_major && other->cuda_major != wants->cuda_major;
        bool by_cudnn =
            wants->cudnn_major && other->cudnn_major && other->cudnn_major != wants->cudnn_major;
        if (other == first->framework || !other->has_gpu_code || !other->cuda_major ||
            !(by_cuda || by_cudnn))
            continue;
        finding->report.remedy = finding_text(
            finding, "Install a build of %s for %s %u, which %s uses; this one is for %s %u.",
            first->framework ? first->framework->description->title
            : first->package ? first->package
                             : first->user,
            by_cuda ? "CUDA" : "cuDNN", by_cuda ? other->cuda_major : other->cudnn_major,
            other->title, by_cuda ? "CUDA" : "cuDNN",
            by_cuda ? wants->cuda_major : wants->cudnn_major);
        return true;
    }
    return false;
}

static void add_wheels(struct survey *survey, struct finding *finding, const struct wants *wants) {
    string_list wheels = {0};
    FOR_EACH (part, &wants->parts)
        SURVEY_PUSH(survey, &wheels,
                    wants->cuda_major < 13
                        ? SURVEY_FORMAT(survey, "nvidia-%s-cu%u", *part, wants->cuda_major)
                        : SURVEY_FORMAT(survey, "nvidia-%s", *part));
    if (wants->cudnn_major)
        SURVEY_PUSH(survey, &wheels,
                    SURVEY_FORMAT(survey, "nvidia-cudnn-cu%u==%u.*", wants->cuda_major,
                                  wants->cudnn_major));
    if (wheels.count && wants->cuda_major >= 11)
        installer_add_wheels(survey, finding, "install NVIDIA's wheels, and run doctor again",
                             &wheels);
}

static void add_installation(struct survey *survey, struct finding *finding,
                             const struct framework *framework, const struct wants *wants,
                             const char *cuda) {
    bool from_pip = framework && framework->package && !framework->package->from_conda;
    if (from_pip && !survey->windows && framework->description->cuda_extra &&
        fact_holds(FACT_TENSORFLOW_FINDS_PTXAS_WHEEL, framework->version)) {
        installer_add_wheels(
            survey, finding, "install NVIDIA's wheels of them",
            ONLY(SURVEY_FORMAT(survey, "%s==%s", framework->description->cuda_extra,
                               framework->package->version)));
    } else if (survey->conda) {
        string_list packages = {0};
        if (wants->lacks_toolkit)
            SURVEY_PUSH(survey, &packages,
                        SURVEY_FORMAT(survey, "%s=%s",
                                      wants->cuda_major < 12 ? "cudatoolkit" : "cuda-libraries",
                                      cuda));
        if (wants->cudnn_major)
            SURVEY_PUSH(survey, &packages, SURVEY_FORMAT(survey, "cudnn=%u", wants->cudnn_major));
        installer_add_conda(survey, finding, "install them", &packages);
    } else if (survey->is_environment) {
        add_wheels(survey, finding, wants);
    }
}

static void advise(struct survey *survey, struct finding *finding, const need_list *lost) {
    const struct framework *framework = lost->items[0]->framework;
    struct wants wants = gather_wants(survey, lost);
    finding->report.remedy =
        "Install them in exactly these versions; a later CUDA does not replace them.";
    if (!wants.cuda_major || advise_if_at_odds(survey, finding, lost->items[0], &wants))
        return;
    const char *cuda = framework && framework->cuda
                           ? SURVEY_FORMAT(survey, "%s", version_name(framework->cuda).text)
                           : SURVEY_FORMAT(survey, "%u", wants.cuda_major);
    const char *what =
        !wants.cudnn_major
            ? "the libraries"
            : SURVEY_FORMAT(survey, "%scuDNN %u", wants.lacks_toolkit ? "the libraries and " : "",
                            wants.cudnn_major);
    finding->report.remedy = finding_text(
        finding, "Install %s for CUDA %s; another major version does not replace them.", what,
        cuda);
    add_installation(survey, finding, framework, &wants, cuda);
}

static void check_missing(struct survey *survey) {
    bool certain;
    need_list lost = list_lost(survey, false, &certain);
    if (!lost.count)
        return;
    struct finding finding = survey_finding(survey, "library-missing", certain, NULL);
    finding.report.summary =
        finding_text(&finding,
                     "Libraries of NVIDIA's that are needed were found neither "
                     "in the environment nor on the search path.%s",
                     phrase_doubt(survey, &finding));
    finding.report.symptom = phrase_symptom(&finding, survey, lost.items[0]);
    FOR_EACH (need, &lost)
        finding_add_evidence(&finding, "%s needs %s%s", (*need)->user, (*need)->name,
                             phrase_other_version(survey, (*need)->name));
    advise(survey, &finding, &lost);
    survey_report(survey, &finding);
}

static void check_strays(struct survey *survey) {
    bool certain;
    need_list lost = list_lost(survey, true, &certain);
    if (!lost.count)
        return;
    struct finding finding = survey_finding(survey, "library-off-path", certain, NULL);
    finding.report.summary = finding_text(
        &finding,
        "Libraries of NVIDIA's that are needed are installed, but not on the search path.%s",
        phrase_doubt(survey, &finding));
    finding.report.symptom = phrase_symptom(&finding, survey, lost.items[0]);
    string_list directories = {0};
    FOR_EACH (each, &lost) {
        const struct need *need = *each;
        finding_add_evidence(&finding, "%s needs %s", need->user,
                             survey_shown(survey, need->stray));
        if (!survey_find(survey, &directories, path_name(need->stray)))
            SURVEY_PUSH(survey, &directories, survey_parent(survey, need->stray));
    }
    finding.report.remedy = survey->windows ? "Put their directories on PATH."
                                            : "Put their directories on LD_LIBRARY_PATH.";
    step_extend_search_path(survey, &finding, "add them", &directories);
    /* Where a package may load them itself, a longer search path could do more harm than good. */
    if (certain || lost.items[0]->framework)
        settings_offer_directories(survey, &finding, &directories);
    survey_report(survey, &finding);
}

static void report_gap(struct survey *survey, const struct framework *framework) {
    const struct library_set *set = &framework->description->set;
    const char *members = framework->choice.versions;
    struct version_name wanted = version_name(framework->choice.wanted);
    struct finding finding = survey_finding(survey, "no-library-for-cuda", true, NULL);
    finding.report.summary =
        finding_text(&finding, "%s has no library for CUDA %s, so it cannot use the GPU.",
                     framework->title, wanted.text);
    finding.report.symptom = set->symptom;
    if (members[0])
        finding_add_evidence(&finding, "it has one for each of CUDA %s", members);
    if (framework->choice.is_overridden) {
        finding_add_evidence(&finding, "%s asks for that one", set->variable);
        finding.report.remedy = "Remove the variable, or set it to one of those versions.";
        step_unset(survey, &finding, set->variable);
    } else {
        finding_add_evidence(&finding, "%s was built with CUDA %s",
                             survey->frameworks.items[FRAMEWORK_TORCH].title, wanted.text);
        finding.report.remedy = finding_text(
            &finding, "Install a release of %s that has one, or a PyTorch for a CUDA that it has.",
            framework->description->title);
        installer_upgrade(survey, &finding, "try its latest release", framework->package);
    }
    survey_report(survey, &finding);
}

void check_libraries(struct survey *survey) {
    if (!survey->root)
        return;
    FOR_EACH (framework, &survey->frameworks) {
        if (framework->choice.wanted && !framework->choice.cuda)
            report_gap(survey, framework);
    }
    check_missing(survey);
    check_strays(survey);
}
