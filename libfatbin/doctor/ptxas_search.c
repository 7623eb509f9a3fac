#include "doctor/ptxas_search.h"

#include "base/system.h"
#include "base/text.h"
#include "doctor/compiler.h"
#include "doctor/environment.h"
#include "doctor/installer.h"
#include "doctor/phrases.h"

static const char *find_ptxas(struct survey *survey, const string_list *directories) {
    return survey_find(survey, directories, survey->windows ? "ptxas.exe" : "ptxas");
}

static const char *own_variable(const struct survey *survey, const char *name) {
    return survey->view || survey->windows == system_is_windows ? survey_variable(survey, name)
                                                                : NULL;
}

static void add_wheel(struct survey *survey, string_list *directories) {
    FOR_EACH (site, &survey->sites)
        survey_expand(survey, *site, "nvidia/cuda_nvcc/bin:nvidia/cu[0-9]*/bin", directories);
}

static void add_data_directory(struct survey *survey, string_list *directories) {
    const char *variable = own_variable(survey, "XLA_FLAGS");
    struct bytes flags = bytes_of_text(variable ? variable : "");
    struct bytes directory;
    if (text_skip_past(&flags, "--xla_gpu_cuda_data_dir=") &&
        text_take_word(&flags, WHITE_SPACE "'\"", &directory))
        survey_expand(survey, survey_copy(survey, directory), "bin", directories);
}

/* As TensorFlow's CandidateCudaRoots lists them. */
static void add_cuda_roots(struct survey *survey, const struct framework *tensorflow,
                           string_list *directories) {
    const char *toolkit = tensorflow->toolkit ? tensorflow->toolkit : "";
    add_data_directory(survey, directories);
    if (survey->windows) {
        survey_expand(survey, survey_windows_path(survey, toolkit), "bin", directories);
        return;
    }
    if (toolkit[0] == '/')
        survey_expand(survey, survey_join(survey, survey_system_root(survey), toolkit + 1), "bin",
                      directories);
    survey_expand(survey, survey_system_root(survey), "usr/local/cuda/bin", directories);
    if (fact_holds(FACT_TENSORFLOW_FINDS_PTXAS_WHEEL, tensorflow->version))
        add_wheel(survey, directories);
}

const char *ptxas_of_tensorflow(struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks.items[FRAMEWORK_TENSORFLOW];
    string_list directories = {0};
    unsigned oldest = fact_about(FACT_TENSORFLOW_FIRST_PTXAS, tensorflow->version).version;
    if (oldest)
        add_data_directory(survey, &directories);
    if (!fact_holds(FACT_TENSORFLOW_PREFERS_PATH, tensorflow->version))
        add_cuda_roots(survey, tensorflow, &directories);
    FOR_EACH (directory, &survey->program_path)
        SURVEY_PUSH(survey, &directories, *directory);
    add_cuda_roots(survey, tensorflow, &directories);
    FOR_EACH (directory, &directories) {
        struct compiler ptxas = compiler_at(
            survey, find_ptxas(survey, &(string_list){directory, 1, 1}), &(struct arch){0});
        if (ptxas.path && (!ptxas.release || ptxas.release >= oldest))
            return ptxas.path;
    }
    return NULL;
}

bool ptxas_of_tensorflow_hides_path(struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks.items[FRAMEWORK_TENSORFLOW];
    string_list directories = {0};
    if (!fact_holds(FACT_TENSORFLOW_PREFERS_PATH, tensorflow->version))
        add_cuda_roots(survey, tensorflow, &directories);
    else if (fact_about(FACT_TENSORFLOW_FIRST_PTXAS, tensorflow->version).version)
        add_data_directory(survey, &directories);
    return find_ptxas(survey, &directories) != NULL;
}

struct demand ptxas_demand(const struct survey *survey, const struct arch *gpu,
                           unsigned newest_cuda) {
    unsigned number = gpu ? gpu->number : 80;
    unsigned own = survey->frameworks.items[FRAMEWORK_TENSORFLOW].cuda;
    unsigned first = fact_about(FACT_FIRST_CUDA, number).version;
    unsigned last = fact_about(FACT_LAST_CUDA, number).version;
    unsigned driver = survey->driver ? MAX(survey->driver, arch_first_driver(number)) : 0;
    /* Code from TensorFlow's own major version of CUDA needs no later driver. */
    if (first < VERSION(12, 0) &&
        ((own && own < VERSION(12, 0)) || (last && last < VERSION(12, 0))))
        return (struct demand){
            .target.number = number, .driver = driver_for_cuda(11), .is_for_framework = true};
    if (newest_cuda && first < VERSION(newest_cuda + 1, 0)) {
        unsigned newest_driver = driver_for_cuda(newest_cuda + 1) - 1;
        driver = driver ? MIN(driver, newest_driver) : newest_driver;
    }
    /* XLA and Triton write code that is tied to Hopper and later GPUs. */
    struct arch target = {number, number >= 90 ? 'a' : 0};
    return (struct demand){target, PTX_VERSION(8, 0), .driver = driver, .is_for_framework = true};
}

const char *ptxas_that_meets(struct survey *survey, struct demand demand) {
    string_list directories = {0};
    add_wheel(survey, &directories);
    FOR_EACH (directory, &survey->program_path)
        SURVEY_PUSH(survey, &directories, *directory);
    survey_expand(survey, survey_system_root(survey), "usr/local/cuda*/bin", &directories);
    FOR_EACH (directory, &directories) {
        const char *path = find_ptxas(survey, &(string_list){directory, 1, 1});
        struct compiler ptxas = compiler_at(survey, path, &demand.target);
        if (ptxas.release && !compiler_is_unfit(&ptxas) &&
            demand_driver_loads(demand, ptxas.version) && demand_trusts(demand, ptxas.version))
            return ptxas.path;
    }
    return NULL;
}

/* NVIDIA's wheel, since conda's package would bring its own version of all CUDA with it. */
const char *ptxas_install(struct survey *survey, struct finding *finding, struct demand demand) {
    const struct ptxas_wheel *wheel = demand_wheel(demand);
    if (!wheel || !survey->is_environment)
        return NULL;
    installer_add_wheels(survey, finding, "install one", ONLY(wheel->requirement));
    return survey_join(survey, survey->sites.count ? survey->sites.items[0] : survey->root,
                       wheel->version.major < 13 ? "nvidia/cuda_nvcc/bin/ptxas"
                                                 : "nvidia/cu13/bin/ptxas");
}

const char *ptxas_to_prescribe(struct survey *survey, struct finding *finding,
                               struct demand demand) {
    const struct ptxas_wheel *wheel = demand_wheel(demand);
    if (!wheel)
        return SURVEY_FORMAT(survey, "a ptxas from %s",
                             phrase_cuda_range(survey, &demand.target, 0));
    struct ptxas_version version = wheel->version;
    const char *fault = ptxas_fault(version, demand.target);
    unsigned driver = driver_for_cuda(version.major);
    if (fault)
        finding_add_evidence(
            finding,
            "ptxas %u.%u %s; one with no known fault for this GPU needs driver %u, "
            "and a framework that takes CUDA 13's",
            version.major, version.minor, fault, driver_for_cuda(13));
    else if (!survey->driver && driver > arch_first_driver(demand.target.number))
        finding_add_evidence(finding, "code from ptxas %u.%u needs driver %u; --driver names yours",
                             version.major, version.minor, driver);
    return SURVEY_FORMAT(survey, "a ptxas from CUDA %u.%u%s", version.major, version.minor,
                         wheel->newest_ptx == UINT32_MAX ? " or later" : "");
}

const char *ptxas_of_wheel(struct survey *survey) {
    string_list directories = {0};
    add_wheel(survey, &directories);
    return find_ptxas(survey, &directories);
}
