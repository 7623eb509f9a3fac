#include "doctor/frameworks.h"

#include "base/text.h"
#include "doctor/cudnn_version.h"
#include "tree/nvidia.h"

const struct framework *frameworks_owner(struct survey *survey, const char *path) {
    const char *package = survey_package_directory(survey, path);
    FOR_EACH (framework, &survey->frameworks) {
        if (catalog_lists(framework->description->libraries, path_name(path)) ||
            (package && catalog_lists(framework->description->directories, package) &&
             !nvidia_owns(path)))
            return framework;
    }
    return NULL;
}

const char *frameworks_site_of(struct survey *survey, const struct node *binary) {
    for (const struct description *row = catalog; row < catalog + catalog_count; row++) {
        bool is_own = row->build_file &&
                      catalog_lists(row->libraries, path_name(survey_location(survey, binary)));
        /* The library lies in the package's directory, or one further down. */
        const char *directory = survey_location(survey, binary);
        for (int level = 0; is_own && level < 2; level++) {
            directory = survey_parent(survey, directory);
            if (survey_info(survey, survey_join(survey, directory, row->build_file)).kind ==
                FILE_REGULAR)
                return survey_parent(survey, directory);
        }
    }
    return NULL;
}

/* The quoted text that follows the name on its line, in Python or in a #define. */
static struct bytes value_of(struct bytes text, const char *name) {
    struct bytes line = {0};
    if (!text_skip_past(&text, name) || !text_take_word(&text, "\n", &line))
        return bytes_of_text("");
    struct bytes value = line;
    while (value.size && !is_one_of(value.data[0], "'\""))
        value = bytes_from(value, 1);
    struct bytes quote = bytes_of(value.data, MIN(value.size, 1));
    value = bytes_from(value, 1);
    value.size = quote.size ? MIN(bytes_find(value, 0, quote), 255) : 0;
    return value;
}

/* On Windows TensorFlow writes CUDA 11.2 as "64_112". */
static unsigned parse_cuda(struct bytes text) {
    unsigned digits;
    if (!text_take(&text, "64_"))
        return version_parse(text);
    return text_take_number(&text, &digits) && digits < 1000 ? VERSION(digits / 10, digits % 10)
                                                             : 0;
}

/* Such as ('cuda_version', '11.2'), and in old releases cuda_version_number = '10.1'. */
static struct bytes build_value(struct survey *survey, struct bytes build_info, const char *name) {
    static const char *const endings[] = {"', ", "': ", "_number = "};
    struct bytes value = {0};
    for (size_t i = 0; !value.size && i < COUNT_OF(endings); i++)
        value = value_of(build_info, SURVEY_FORMAT(survey, "%s%s", name, endings[i]));
    return value;
}

static void add_opened_library(struct survey *survey, struct framework *framework, const char *stem,
                               struct bytes version) {
    if (version.size)
        SURVEY_PUSH(survey, &framework->opened_libraries,
                    SURVEY_FORMAT(survey, survey->windows ? "%s%.*s.dll" : "lib%s.so.%.*s", stem,
                                  TEXT_ARGUMENT(version)));
}

/* It keeps its first minor version from CUDA 11 on, and has none from 12 on. */
const char *frameworks_runtime_version(struct survey *survey, unsigned cuda) {
    unsigned major = version_major(cuda);
    const char *minor = major > 11 ? ""
                                   : SURVEY_FORMAT(survey, "%s%u", survey->windows ? "" : ".",
                                                   major == 11 ? 0 : cuda % 100);
    return SURVEY_FORMAT(survey, "%s%u%s", survey->windows ? "64_" : "", major, minor);
}

/* Without the header, only two names are sure. */
static void derive_opened_libraries(struct survey *survey, struct framework *tensorflow) {
    const char *start = survey->windows ? "64_" : "";
    if (tensorflow->cuda)
        add_opened_library(survey, tensorflow, "cudart",
                           bytes_of_text(frameworks_runtime_version(survey, tensorflow->cuda)));
    if (tensorflow->cudnn_major)
        add_opened_library(
            survey, tensorflow, "cudnn",
            bytes_of_text(SURVEY_FORMAT(survey, "%s%u", start, tensorflow->cudnn_major)));
}

/* As TensorFlow's dso_loader.cc names those that it will not use a GPU without. */
static void list_opened_libraries(struct survey *survey, struct framework *tensorflow,
                                  struct bytes config) {
    static const char *const libraries[][3] = {
        {"cudart", "TF_CUDART_VERSION ", "TF_CUDA_VERSION "},
        {"cublas", "TF_CUBLAS_VERSION ", "TF_CUDA_LIB_VERSION "},
        {"cufft", "TF_CUFFT_VERSION ", "TF_CUDA_LIB_VERSION "},
        {"cusolver", "TF_CUSOLVER_VERSION ", "TF_CUDA_LIB_VERSION "},
        {"cusparse", "TF_CUSPARSE_VERSION ", "TF_CUDA_LIB_VERSION "},
        {"cudnn", "TF_CUDNN_VERSION ", "TF_CUDNN_VERSION "},
    };
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        struct bytes version = value_of(config, libraries[i][1]);
        add_opened_library(survey, tensorflow, libraries[i][0],
                           version.size ? version : value_of(config, libraries[i][2]));
    }
    if (!tensorflow->opened_libraries.count)
        derive_opened_libraries(survey, tensorflow);
}

static struct bytes read_own_file(struct survey *survey, const struct framework *framework,
                                  const char *name) {
    return framework->directory
               ? survey_read(survey, survey_join(survey, framework->directory, name))
               : bytes_of_text("");
}

static void read_tensorflow(struct survey *survey, struct framework *tensorflow) {
    struct bytes build_info = tensorflow->build_file;
    struct bytes config = read_own_file(
        survey, tensorflow, "include/external/local_config_cuda/cuda/cuda/cuda_config.h");
    struct bytes cudnn = build_value(survey, build_info, "cudnn_version");
    text_take(&cudnn, "64_");
    tensorflow->cudnn_major = version_major(version_parse(cudnn));
    tensorflow->cuda = parse_cuda(build_value(survey, build_info, "cuda_version"));
    if (!tensorflow->cuda)
        tensorflow->cuda = parse_cuda(value_of(config, "TF_CUDA_VERSION "));
    tensorflow->toolkit = survey_copy(survey, value_of(config, "TF_CUDA_TOOLKIT_PATH "));

    unsigned in_header = cudnn_version_in_header(read_own_file(
        survey, tensorflow, "include/third_party/gpus/cudnn/include/cudnn_version.h"));
    if (in_header) {
        tensorflow->cudnn = in_header;
        tensorflow->cudnn_source = "its own copy of cudnn_version.h";
    }
    /* Other builds, such as conda's, choose their own versions. */
    if (tensorflow->has_gpu_code && tensorflow->package && !tensorflow->package->from_conda) {
        struct fact official = fact_about(FACT_TENSORFLOW_CUDNN, tensorflow->version);
        if (!tensorflow->cudnn && (!tensorflow->cudnn_major ||
                                   tensorflow->cudnn_major == version_major(official.version))) {
            tensorflow->cudnn = official.version;
            tensorflow->cudnn_source = official.source;
        }
        if (!tensorflow->cuda)
            tensorflow->cuda = fact_about(FACT_TENSORFLOW_CUDA, tensorflow->version).version;
    }
    if (!tensorflow->cudnn_major)
        tensorflow->cudnn_major = version_major(tensorflow->cudnn);
    list_opened_libraries(survey, tensorflow, config);
}

/* cuDNN's name has its major version. NVRTC's has that of its CUDA, but 11.2 for all later
 * releases of CUDA 11; the releases before that are not told apart here. */
static void list_opened_library(struct survey *survey, struct framework *framework) {
    const char *stem = framework->description->opens;
    bool is_cudnn = strcmp(stem, "cudnn") == 0;
    unsigned major = is_cudnn ? framework->cudnn_major : framework->cuda_major;
    bool is_11 = !is_cudnn && major == 11;
    if (!major || (!is_cudnn && major < 12 && !(is_11 && strstr(framework->package->name, "11x"))))
        return;
    const char *ending = !survey->windows ? (is_11 ? ".2" : "")
                         : is_cudnn       ? ""
                         : is_11          ? "2_0"
                                          : "0_0";
    add_opened_library(survey, framework, stem,
                       bytes_of_text(SURVEY_FORMAT(survey, "%s%u%s", survey->windows ? "64_" : "",
                                                   major, ending)));
}

/* "cupy-cuda12x" or "jax-cuda12-plugin"; for conda, "cuda-version >=12.0,<13". */
static unsigned cuda_major_of(const struct installed *package, struct bytes record) {
    struct bytes name = bytes_of_text(package->name);
    unsigned digits = 0;
    if (package->from_conda)
        return version_major(version_after(record, "\"cuda-version >="));
    if (text_skip_past(&name, "-cuda"))
        text_take_number(&name, &digits);
    return digits >= 50 ? digits / 10 : digits;
}

/* "cudnn >=8.8.0.121,<9.0a0" for conda; "Requires-Dist: nvidia-cudnn-cu12 (==9.1.0.70)" for pip. */
static unsigned required_cudnn(const struct installed *package, struct bytes record) {
    struct bytes line;
    if (!text_skip_past(&record,
                        package->from_conda ? "\"cudnn " : "Requires-Dist: nvidia-cudnn") ||
        !text_take_word(&record, "\n\";", &line))
        return 0;
    return version_after(line, "=");
}

static struct bytes find_build_file(struct survey *survey, const struct description *description,
                                    struct framework *framework) {
    if (!description->build_file)
        return bytes_of_text("");
    FOR_EACH (site, &survey->sites) {
        struct bytes directories = bytes_of_text(description->directories);
        struct bytes name;
        while (text_take_word(&directories, " ", &name)) {
            framework->directory = survey_join(survey, *site, survey_copy(survey, name));
            struct bytes text = read_own_file(survey, framework, description->build_file);
            if (text.size)
                return text;
        }
    }
    framework->directory = NULL;
    return bytes_of_text("");
}

/* pip may have replaced what conda installed, and conda's record then stays behind. */
static const struct installed *find_package(const struct survey *survey,
                                            const struct description *description) {
    const struct installed *conda = survey_package(survey, description->conda_packages, true);
    const struct installed *wheel = survey_package(survey, description->wheels, false);
    return conda && (!wheel || version_parse(bytes_of_text(conda->version)) ==
                                   version_parse(bytes_of_text(wheel->version)))
               ? conda
               : wheel;
}

static void read_package(struct survey *survey, struct framework *framework) {
    const struct installed *package = framework->package;
    struct bytes record = survey_read(survey, package->record);
    framework->title = SURVEY_FORMAT(survey, "%s %s", framework->title, package->version);
    framework->version = version_parse(bytes_of_text(package->version));
    framework->cuda_major = framework->has_gpu_code ? cuda_major_of(package, record) : 0;
    framework->cudnn = framework->description->cudnn_symptom ? required_cudnn(package, record) : 0;
    framework->cudnn_source = "its package's requirements";
    /* NVIDIA's own means of finding its libraries, which knows the wheels. */
    if (text_contains(record, "cuda-pathfinder"))
        framework->loading = LOADING_FROM_WHEELS;
}

static void read_framework(struct survey *survey, struct framework *framework) {
    const struct description *description = framework->description;
    framework->build_file = find_build_file(survey, description, framework);
    if (!framework->has_gpu_code && !framework->build_file.size)
        return;
    framework->title = description->title;
    framework->loading = description->loading;
    if ((framework->package = find_package(survey, description)))
        read_package(survey, framework);
    if (description == &catalog[FRAMEWORK_TENSORFLOW])
        read_tensorflow(survey, framework);
    else
        framework->cudnn_major = version_major(framework->cudnn);
    if (description->cuda_marker)
        framework->cuda = version_parse(value_of(framework->build_file, description->cuda_marker));
    if (framework->cuda)
        framework->cuda_major = version_major(framework->cuda);
    if (description->opens && framework->package)
        list_opened_library(survey, framework);
}

bool frameworks_survey(struct survey *survey) {
    for (size_t i = 0; i < catalog_count; i++) {
        if (!SURVEY_PUSH(survey, &survey->frameworks,
                         (struct framework){.description = &catalog[i]}))
            return false;
    }
    FOR_EACH (binary, &survey->binaries) {
        const struct framework *owner = frameworks_owner(survey, survey_location(survey, *binary));
        if (owner && gpu_file_of(*binary)->task->plan.modules.count)
            survey->frameworks.items[owner - survey->frameworks.items].has_gpu_code = true;
    }
    FOR_EACH (framework, &survey->frameworks)
        read_framework(survey, framework);
    return true;
}
