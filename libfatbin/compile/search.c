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

static bool search_program(const struct search *search, const char *directory, const char *glob) {
    const char *whole =
        pool_format(search->pool, search->error, "%s%s", glob, system_program_suffix);
    return whole && search_under(search, directory, whole);
}

static bool search_prefix(const struct search *search, const char *prefix) {
    /* As Linux lays out an environment, and then as Windows does. */
    static const char *const places[] = {
        "bin/ptxas", "lib*/python3*/site-packages/" IN_SITE_PACKAGES, "Library/bin/ptxas",
        "Lib/site-packages/" IN_SITE_PACKAGES};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!search_program(search, prefix, places[i]))
            return false;
    }
    return true;
}

/* Only Python knows where its packages are: it may be a shim, or have a user directory. */
static bool search_python(const struct search *search, const char *python) {
    /* As bytes, since on Windows print() would use a code page. */
    const char *const arguments[] = {
        python, "-c", "import os, sys; sys.stdout.buffer.write(os.fsencode('\\n'.join(sys.path)))",
        NULL};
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
        if (!directory || !search_program(search, directory, IN_SITE_PACKAGES))
            return false;
    }
    return true;
}

static bool search_path_variable(const struct search *search, const char *program) {
    const char *variable = system_variable("PATH");
    struct bytes rest = bytes_of_text(variable ? variable : "");
    struct bytes entry;
    while (path_take_listed(&rest, &entry)) {
        const char *name = pool_copy(search->pool, entry, search->error);
        if (name && file_info(name).kind != FILE_DIRECTORY)
            continue;
        const char *directory = name ? path_absolute(search->pool, name, search->error) : NULL;
        if (!directory || !search_program(search, directory, program))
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
    /* Any user may make a bin in the root of a Windows drive. */
    return path && ((system_is_windows && !*path_name(path)) || search_prefix(search, path));
}

/* On Windows, uv and pipx copy the program out of the environment that they make for it. */
static bool search_tool_environments(const struct search *search) {
#define IN_OURS "fatpatch/Lib/site-packages/" IN_SITE_PACKAGES
    static const char *const places[][2] = {
        {"UV_TOOL_DIR", IN_OURS},
        {"APPDATA", "uv/tools/" IN_OURS},
        {"PIPX_HOME", "venvs/" IN_OURS},
        {"LOCALAPPDATA", "pipx/pipx/venvs/" IN_OURS},
        {"USERPROFILE", "pipx/venvs/" IN_OURS},
        {"USERPROFILE", ".local/pipx/venvs/" IN_OURS},
    };
    for (size_t i = 0; system_is_windows && i < COUNT_OF(places); i++) {
        if (!search_program(search, system_variable(places[i][0]), places[i][1]))
            return false;
    }
    return true;
}

static const struct releases_place {
    const char *variable;
    const char *inner;
    const char *for_shell;
} releases_places[] = {
    {"LOCALAPPDATA", "fatpatch/ptxas", "%LOCALAPPDATA%\\fatpatch\\ptxas\\"},
    {"XDG_DATA_HOME", "fatpatch/ptxas", "$XDG_DATA_HOME/fatpatch/ptxas/"},
    {"HOME", ".local/share/fatpatch/ptxas", "$HOME/.local/share/fatpatch/ptxas/"},
};

static const struct releases_place *releases_place(void) {
    if (system_is_windows)
        return &releases_places[0];
    return &releases_places[system_variable("XDG_DATA_HOME") ? 1 : 2];
}

void search_add_releases_directory(struct buffer *text) {
    const char *home = system_variable(releases_place()->variable);
    /* cmd and PowerShell have no way in common to name a variable, but read its value alike. */
    if (system_is_windows && home && !strpbrk(home, "%!$`"))
        buffer_format(text, "%s\\fatpatch\\ptxas\\", home);
    else
        buffer_format(text, "%s", releases_place()->for_shell);
}

bool search_find_releases(struct pool *pool, const char **path, struct error *error) {
    const char *home = system_variable(releases_place()->variable);
    *path = home ? path_join(pool, home, releases_place()->inner, error) : NULL;
    return !home || *path;
}

static bool search_toolkits(const struct search *search) {
    return system_is_windows ? search_program(search, system_variable("ProgramFiles"),
                                              "NVIDIA GPU Computing Toolkit/CUDA/v*/bin/ptxas")
                             : search_program(search, system_root(), "usr/local/cuda*/bin/ptxas");
}

bool search_for_ptxas(struct pool *pool, const struct fatbin_callbacks *monitor, string_list *paths,
                      struct error *error) {
    static const char *const prefixes[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"};
    struct search search = {pool, monitor, paths, error};
    string_list pythons = {0};
    if (!search_path_variable(&search, "ptxas") ||
        !search_path_variable(&(struct search){pool, monitor, &pythons, error},
                              system_is_windows ? "python" : "python3") ||
        (pythons.count && !search_python(&search, pythons.items[0])))
        return false;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (!search_prefix(&search, system_variable(prefixes[i])))
            return false;
    }
    const char *releases;
    if (!search_find_releases(pool, &releases, error) ||
        !search_program(&search, releases, "*/" IN_SITE_PACKAGES))
        return false;
    return search_own_prefix(&search) && search_tool_environments(&search) &&
           search_toolkits(&search);
}

bool search_for_companion(struct pool *pool, const char *name, const char **path,
                          struct error *error) {
    string_list paths = {0};
    struct search search = {pool, NULL, &paths, error};
    const char *own = system_own_executable(pool);
    const char *directory = own ? path_parent(pool, own, error) : NULL;
    bool searched = (!own || directory) && search_program(&search, directory, name) &&
                    search_path_variable(&search, name);
    *path = NULL;
    FOR_EACH (found, &paths) {
        struct file_info info = file_info(*found);
        if (!*path && info.kind == FILE_REGULAR && info.executable)
            *path = *found;
    }
    return searched;
}
