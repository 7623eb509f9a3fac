#include "doctor/needs.h"

#include "base/text.h"
#include "doctor/cudnn_version.h"
#include "doctor/frameworks.h"
#include "doctor/library_sets.h"
#include "doctor/loader.h"
#include "doctor/shared_libraries.h"
#include "tree/nvidia.h"

enum {
    NAMES_PER_FILE = 256
};

struct bytes need_stem(const char *name) {
    struct bytes stem = bytes_of_text(name);
    stem.size = MIN(bytes_find(stem, 0, bytes_of_text("64_")), strcspn(name, ".-"));
    return stem;
}

static bool is_among(const char *name, const char *const *stems) {
    while (*stems && !nvidia_library_is(name, *stems))
        stems++;
    return *stems != NULL;
}

bool need_is_nvrtc(const char *name) {
    return nvidia_library_is(name, "nvrtc") && !strstr(name, "builtins");
}

/* Of its parts, those that every convolution takes. */
bool need_is_cudnn(const char *name) {
    return is_among(name, (const char *const[]){"cudnn", "cudnn_graph", "cudnn_ops", "cudnn_cnn",
                                                "cudnn_ops_infer", "cudnn_cnn_infer", NULL});
}

bool need_is_essential(const char *name) {
    return need_is_cudnn(name) || need_is_nvrtc(name) ||
           is_among(name, (const char *const[]){"cudart", "cublas", "cublaslt", "cufft", "curand",
                                                "cusolver", "cusparse", NULL});
}

/* The driver brings these, and they are mounted into containers only as they start. */
static bool comes_with_driver(const char *name) {
    return is_among(name, (const char *const[]){"cuda", "nvcuda", "nvcuvid", NULL});
}

/* Gives where it is found, if it is new. */
static const char *add_need(struct survey *survey, struct need need,
                            const library_list *importers) {
    if (!text_is_made_of(need.name, "._-+") || !nvidia_owns(need.name) ||
        comes_with_driver(need.name))
        return NULL;
    const char *key = SURVEY_FORMAT(survey, "%s/%s", need.name, need.user);
    if (table_get_text(&survey->known_needs, key))
        return NULL;
    survey_check(survey,
                 table_put_text(&survey->pool, &survey->known_needs, key, key, survey->error));
    need.path = loader_resolve(survey, importers, need.name);
    need.stray = need.path ? NULL : loader_find_stray(survey, need.name);
    SURVEY_PUSH(survey, &survey->needs, need);
    return need.path;
}

/* From version 8 on, cuDNN's own file is a front that opens its parts by name. A wheel that brings
 * that file need not bring them. */
static void add_cudnn_parts(struct survey *survey, struct need need, const char *front_path,
                            const library_list *importers) {
    string_list names = shared_library_constants(survey, front_path, NULL).names;
    struct library *front = shared_library_read(survey, front_path);
    if (!front)
        return;
    front->loaders = *importers;
    need.is_opened = true;
    FOR_EACH (name, &names) {
        need.name = text_ends_with(*name, ".so")
                        ? SURVEY_FORMAT(survey, "%s.%u", *name, library_name_number(front_path))
                        : *name;
        const char *beside = survey_join(survey, survey_parent(survey, front_path), need.name);
        if (need_is_cudnn(*name) && !nvidia_library_is(*name, "cudnn") &&
            survey_info(survey, beside).kind == FILE_MISSING)
            add_need(survey, need, &(library_list){&front, 1, 1});
    }
}

static void add_with_parts(struct survey *survey, struct need need, const char *name,
                           const library_list *importers) {
    need.name = name;
    const char *path = add_need(survey, need, importers);
    if (path && nvidia_library_is(name, "cudnn"))
        add_cudnn_parts(survey, need, path, importers);
}

/* A file that names several versions of a library takes whichever it finds. */
static bool has_other_version(const string_list *names, const char *name) {
    FOR_EACH (other, names) {
        if (strcmp(*other, name) != 0 && bytes_equal(need_stem(*other), need_stem(name)))
            return true;
    }
    return false;
}

/* A TensorFlow that is linked into another library puts the runtime's name together as it runs.
 * The version of its PTX tells which CUDA that is. NULL if it has none. */
static const char *runtime_for_ptx(struct survey *survey, const struct node *binary) {
    const struct plan *plan = gpu_file_of(binary)->plan;
    unsigned ptx_version = 0;
    for (size_t i = 0; plan->targets->count && i < plan->modules.count; i++)
        ptx_version = MAX(ptx_version, plan->modules.items[i].verdicts[0].ptx_version);
    struct release cuda = release_for_ptx(ptx_version);
    if (!cuda.major)
        return NULL;
    const char *version = frameworks_runtime_version(survey, VERSION(cuda.major, cuda.minor));
    return SURVEY_FORMAT(survey, survey->windows ? "cudart%s.dll" : "libcudart.so.%s", version);
}

/* A name may be there for a feature that is never used, or only to probe for CUDA. */
static void add_opened(struct survey *survey, struct need model, const struct library *library,
                       const library_list *importers) {
    model.name =
        library->binary && !library->owner ? runtime_for_ptx(survey, library->binary) : NULL;
    model.is_opened = true;
    struct constants constants = shared_library_constants(
        survey, library->path, model.name ? "Could not load dynamic library" : NULL);
    if (model.name && constants.has_message)
        add_need(survey, model, importers);
    constants.names.count = MIN(constants.names.count, NAMES_PER_FILE);
    FOR_EACH (name, &constants.names) {
        struct need need = model;
        need.is_optional =
            !library->binary || !(need_is_cudnn(*name) || nvidia_library_is(*name, "cublas"));
        if (need_is_essential(*name) && library_name_number(*name) &&
            !has_other_version(&constants.names, *name))
            add_with_parts(survey, need, *name, importers);
    }
}

static void add_imports(struct survey *survey, struct need model, const library_list *importers) {
    FOR_EACH (importer, importers) {
        model.package = (*importer)->package;
        FOR_EACH (name, &(*importer)->needs.libraries)
            add_with_parts(survey, model, *name, importers);
    }
}

/* A framework's libraries count as one, since any of them may be the first to load another. */
static void add_framework_needs(struct survey *survey, const struct framework *framework) {
    library_list importers = {0};
    FOR_EACH (each, &survey->libraries) {
        const struct library *library = *each;
        if (library->owner == framework && library_set_loads(survey, library->path, NULL) &&
            (library->binary ||
             catalog_lists("libtensorflow_framework.so*", path_name(library->path))))
            SURVEY_PUSH(survey, &importers, *each);
    }
    struct need model = {.user = framework->title, .framework = framework, .is_opened = true};
    model.package = importers.count ? importers.items[0]->package : NULL;
    FOR_EACH (name, &framework->opened_libraries)
        add_with_parts(survey, model, *name, &importers);
    model.is_opened = false;
    add_imports(survey, model, &importers);
    FOR_EACH (importer, &importers) {
        if (!framework->opened_libraries.count)
            add_opened(survey, model, *importer, &importers);
    }
}

void needs_survey(struct survey *survey) {
    FOR_EACH (framework, &survey->frameworks) {
        if (framework->has_gpu_code)
            add_framework_needs(survey, framework);
    }
    FOR_EACH (each, &survey->libraries) {
        const struct library *library = *each;
        library_list itself = {each, 1, 1};
        struct need model = {.user = library->name, .package = library->package};
        if (library->nvidia || library->owner)
            continue;
        if (library->binary)
            add_imports(survey, model, &itself);
        add_opened(survey, model, library, &itself);
    }
}
