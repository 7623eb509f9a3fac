#include "deliver/hooks.h"

#include "base/path.h"
#include "base/text.h"
#include "deliver/hook_texts.h"
#include "sidecar/activation.h"
#include "sidecar/usage_format.h"
#include "tree/publish.h"

#define MODULE "_fatpatch_settings"
#define IN_SH(script) "[ ! -f \"${VIRTUAL_ENV-}/" script "\" ] || . \"$VIRTUAL_ENV/" script "\" # "
#define IN_CMD(script) "@call \"%~dp0..\\etc\\fatpatch\\" script "\" & rem "
#define IN_POWERSHELL(script) ". \"$PSScriptRoot/../" script "\" # "

struct update {
    struct input *input;
    struct hook_request request;
    bool writes;
    string_list *paths;
};

static const struct shell {
    const char *ending;
    void (*put)(struct buffer *text, struct hook_request request);
    bool is_on_linux;
    bool is_on_windows;
} shells[] = {
    {".sh", hook_put_sh, true, false},
    {".bat", hook_put_cmd, false, true},
    {".ps1", hook_put_powershell, true, true},
};

/* A virtual environment has no place for hooks, so its scripts get a line that runs ours. */
static const struct script {
    const char *glob;
    const char *at_end;
    const char *function; /* The start of the line that opens its function for deactivating. */
    const char *in_function;
} scripts[] = {
    {"bin/activate", IN_SH(OWN_DIRECTORY "/activate.sh"), "deactivate () {",
     IN_SH(OWN_DIRECTORY "/deactivate.sh")},
    {"Scripts/activate.bat", .at_end = IN_CMD("activate.bat")},
    {"Scripts/deactivate.bat", .at_end = IN_CMD("deactivate.bat")},
    {"[bS]*/[Aa]ctivate.ps1", IN_POWERSHELL(OWN_DIRECTORY "/activate.ps1"),
     "function global:deactivate", IN_POWERSHELL(OWN_DIRECTORY "/deactivate.ps1")},
};

static bool remove_with_parents(struct input *input, const char *path, struct error *error) {
    if (!file_delete(path, error))
        return false;
    /* Python's packages are never empty, and may lie outside. */
    while ((path = path_parent(&input->pool, path, error)) &&
           path_beneath(input->root.location, path) && !text_ends_with(path, "-packages"))
        directory_remove_if_empty(path);
    return path != NULL;
}

static bool read_if_there(struct pool *pool, const char *path, struct bytes *text,
                          struct error *error) {
    *text = (struct bytes){0};
    return file_link_info(path).kind == FILE_MISSING || file_read(pool, path, text, error);
}

/* With no settings, the file must not be there. */
static bool update_file(struct update *update, const char *path, struct bytes content,
                        struct error *error) {
    struct input *input = update->input;
    struct bytes old;
    if (!path || !read_if_there(&input->pool, path, &old, error))
        return false;
    bool is_wanted = update->request.settings->count > 0;
    bool is_ours = text_contains(old, HOOK_MARK);
    if (is_wanted ? bytes_equal(old, content) : !is_ours)
        return true;
    if (old.size && !is_ours)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "move it away",
                         "a hook needs the name of %s, which fatpatch did not make", path);
    if (!VECTOR_PUSH(&input->pool, error, update->paths, path))
        return false;
    if (!update->writes)
        return true;
    return is_wanted ? output_write_bytes(&(struct output){.destination = path}, content,
                                          input->tree, error)
                     : remove_with_parents(input, path, error);
}

static bool update_shell(struct update *update, const struct shell *shell, bool is_conda,
                         struct error *error) {
    struct pool *pool = &update->input->pool;
    for (int undoes = 0; undoes < 2; undoes++) {
        struct buffer text = {.pool = pool, .error = error};
        update->request.undoes = undoes;
        shell->put(&text, update->request);
        const char *path = pool_format(
            pool, error,
            is_conda ? "%s/etc/conda/%sactivate.d/fatpatch%s" : "%s/" OWN_DIRECTORY "/%sactivate%s",
            update->input->root.location, undoes ? "de" : "", shell->ending);
        if (text.failed || !update_file(update, path, buffer_bytes(&text), error))
            return false;
    }
    return true;
}

static bool update_site(struct update *update, const char *site, struct error *error) {
    struct pool *pool = &update->input->pool;
    struct buffer module = {.pool = pool, .error = error};
    string_list compiled = {0};
    hook_put_python(&module, update->request);
    const struct {
        const char *name;
        const char *text;
    } files[] = {
        {MODULE ".py", buffer_text(&module)},
        {"fatpatch-settings.pth", "# " HOOK_MARK "\nimport " MODULE "; " MODULE ".start()\n"},
        {"fatpatch-settings.start", "# " HOOK_MARK "\n" MODULE ":start\n"},
    };
    /* The module comes first and goes last, so that Python never misses it. */
    bool goes = !update->request.settings->count;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        size_t place = goes ? COUNT_OF(files) - 1 - i : i;
        if (module.failed || !update_file(update, path_join(pool, site, files[place].name, error),
                                          bytes_of_text(files[place].text), error))
            return false;
    }
    if (goes && update->writes &&
        !path_expand(pool, site, "__pycache__/" MODULE ".*", &compiled, error))
        return false;
    FOR_EACH (path, &compiled) {
        if (!remove_with_parents(update->input, *path, error))
            return false;
    }
    return true;
}

/* Our lines are the ones with the mark, and bring their own line ends. */
static void edit_script(struct buffer *edited, struct bytes rest, const struct script *script,
                        bool adds) {
    const char *end = text_contains(rest, "\r\n") ? "\r\n" : "\n";
    bool is_done = !adds;
    while (rest.size) {
        struct bytes line =
            bytes_of(rest.data, MIN(bytes_find(rest, 0, bytes_of_text("\n")) + 1, rest.size));
        bool is_whole = line.data[line.size - 1] == '\n';
        rest = bytes_from(rest, line.size);
        if (text_contains(line, HOOK_MARK))
            continue;
        /* A last line without an end must stay the last. */
        if (!is_whole && !is_done)
            buffer_format(edited, "%s" HOOK_MARK "%s", script->at_end, end);
        is_done |= !is_whole;
        buffer_append(edited, line);
        if (adds && is_whole && script->function && text_take(&line, script->function))
            buffer_format(edited, "%s" HOOK_MARK "%s", script->in_function, end);
    }
    if (!is_done)
        buffer_format(edited, "%s" HOOK_MARK "%s", script->at_end, end);
}

/* A signed script may not be changed, and Python's own hook does the most of its work. */
static bool update_script(struct update *update, const char *path, const struct script *script,
                          struct error *error) {
    struct input *input = update->input;
    struct buffer edited = {.pool = &input->pool, .error = error};
    struct output output = {path, file_info(path), path};
    struct bytes old;
    if (!file_read(&input->pool, path, &old, error))
        return false;
    edit_script(&edited, old, script, update->request.settings->count > 0);
    if (edited.failed)
        return false;
    if (bytes_equal(old, buffer_bytes(&edited)) || text_contains(old, "# SIG # Begin"))
        return true;
    return VECTOR_PUSH(&input->pool, error, update->paths, path) &&
           (!update->writes ||
            output_write_bytes(&output, buffer_bytes(&edited), input->tree, error));
}

static bool update_scripts(struct update *update, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        string_list paths = {0};
        if (!path_expand(&update->input->pool, update->input->root.location, scripts[i].glob,
                         &paths, error))
            return false;
        FOR_EACH (path, &paths) {
            if (!update_script(update, *path, &scripts[i], error))
                return false;
        }
    }
    return true;
}

static bool update_own_files(struct update *update, bool is_conda, struct error *error) {
    site_list sites = {0};
    for (const struct shell *shell = shells; shell < shells + COUNT_OF(shells); shell++) {
        bool is_there = update->request.is_for_windows ? shell->is_on_windows : shell->is_on_linux;
        if (is_there && !update_shell(update, shell, is_conda, error))
            return false;
    }
    if (!activation_find_sites(&update->input->pool, update->input->root.location, &sites, error))
        return false;
    FOR_EACH (site, &sites) {
        if (!update_site(update, site->real_path, error))
            return false;
    }
    return true;
}

bool hooks_update(struct input *input, const setting_list *settings, bool writes,
                  string_list *paths, struct error *error) {
    const char *root = input->root.location;
    string_list of_conda = {0};
    string_list of_windows = {0};
    if (!path_expand(&input->pool, root, "conda-meta", &of_conda, error) ||
        !path_expand(&input->pool, root, of_conda.count ? "python.exe" : "Scripts", &of_windows,
                     error))
        return false;
    bool is_conda = of_conda.count > 0;
    struct update update = {
        input,
        {settings, is_conda ? "CONDA_PREFIX" : "VIRTUAL_ENV", of_windows.count > 0, false},
        writes,
        paths};
    /* No script may run a file that is not there. */
    if (!is_conda && !settings->count && !update_scripts(&update, error))
        return false;
    if (!update_own_files(&update, is_conda, error))
        return false;
    return is_conda || !settings->count || update_scripts(&update, error);
}

bool hooks_remove(struct input *input, bool *had_any, struct error *error) {
    static const char *const globs[] = {
        HOOKS_PTXAS "*/bin/ptxas*",
        HOOKS_RECORD "/" USAGE_LIBRARY "/" SIDECAR_PRELOAD_DIRECTORY "/*/*",
        HOOKS_RECORD "/" USAGE_LIBRARY "/*/*",
        HOOKS_RECORD "/" USAGE_DATA "/*/*",
        HOOKS_RECORD "/" USAGE_DATA "/*",
    };
    string_list paths = {0};
    if (!hooks_update(input, &(setting_list){0}, true, &paths, error))
        return false;
    size_t first = paths.count;
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if (!path_expand(&input->pool, input->root.location, globs[i], &paths, error))
            return false;
    }
    *had_any = paths.count > 0;
    for (size_t i = first; i < paths.count; i++) {
        if (file_link_info(paths.items[i]).kind == FILE_DIRECTORY)
            directory_remove_if_empty(paths.items[i]);
        if (file_link_info(paths.items[i]).kind != FILE_DIRECTORY &&
            !remove_with_parents(input, paths.items[i], error))
            return false;
    }
    return true;
}
