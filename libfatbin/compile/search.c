#include "compile/search.h"

#include "base/file.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/process.h"
#include "base/system.h"
#include "base/text.h"

/* NVIDIA's wheels use nvidia/cuda_nvcc up to CUDA 12, and nvidia/cu13 from then on. */
#define IN_SITE_PACKAGES "nvidia/*/bin/ptxas"

struct search {
    struct pool *pool;
    const struct fatbin_callbacks *monitor;
    string_list *paths;
    struct error *error;
};

static bool search_under(const struct search *search, const char *directory, const char *glob) {
    return !directory || path_expand(search->pool, directory, glob, search->paths, search->error);
}

static bool search_prefix(const struct search *search, const char *prefix) {
    return search_under(search, prefix, "bin/ptxas") &&
           search_under(search, prefix, "lib*/python3*/site-packages/" IN_SITE_PACKAGES);
}

/* Only Python knows where its packages are: it may be a shim, or have a user directory. */
static bool search_python(const struct search *search, const char *python) {
    const char *const arguments[] = {python, "-c", "import sys; print(*sys.path, sep='\\n')", NULL};
    struct process_request request = {
        .arguments = arguments,
        .directory = "/",
        .timeout_seconds = 10,
        .watch = monitor_watch,
        .context = (void *)search->monitor,
    };
    struct process_result result;
    struct error ignored;
    if (!process_run(search->pool, &request, &result, &ignored) || !process_succeeded(&result))
        return true;
    struct bytes line;
    while (text_take_word(&result.output, "\r\n", &line)) {
        const char *directory = pool_copy(search->pool, line, search->error);
        if (!directory || !search_under(search, directory, IN_SITE_PACKAGES))
            return false;
    }
    return true;
}

static bool search_path_variable(const struct search *search, const char *program) {
    const char *variable = system_variable("PATH");
    struct bytes rest = bytes_of_text(variable ? variable : "");
    struct bytes entry;
    while (text_take_word(&rest, path_list_separator, &entry)) {
        const char *name = pool_copy(search->pool, entry, search->error);
        const char *directory = name ? path_absolute(search->pool, name, search->error) : NULL;
        if (!directory || !search_under(search, directory, program))
            return false;
    }
    return true;
}

static bool search_own_prefix(const struct search *search) {
    const char *path = system_own_executable(search->pool);
    if (!path)
        return true;
    for (int level = 0; path && level < 2; level++)
        path = path_parent(search->pool, path, search->error);
    return path && search_prefix(search, path);
}

bool search_for_ptxas(struct pool *pool, const struct fatbin_callbacks *monitor, string_list *paths,
                      struct error *error) {
    static const char *const prefixes[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"};
    struct search search = {pool, monitor, paths, error};
    string_list pythons = {0};
    if (!search_path_variable(&search, "ptxas") ||
        !search_path_variable(&(struct search){pool, monitor, &pythons, error}, "python3") ||
        (pythons.count && !search_python(&search, pythons.items[0])))
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (!search_prefix(&search, system_variable(prefixes[i])))
            return false;
    }
    return search_own_prefix(&search) && search_under(&search, "/usr/local", "cuda*/bin/ptxas");
}

bool search_for_companion(struct pool *pool, const char *name, const char **path,
                          struct error *error) {
    string_list paths = {0};
    struct search search = {pool, NULL, &paths, error};
    const char *own = system_own_executable(pool);
    const char *directory = own ? path_parent(pool, own, error) : NULL;
    bool searched = (!own || directory) && search_under(&search, directory, name) &&
                    search_path_variable(&search, name);
    *path = NULL;
    FOR_EACH (found, &paths) {
        struct file_info info = file_info(*found);
        if (!*path && info.kind == FILE_REGULAR && info.executable)
            *path = *found;
    }
    return searched;
}
