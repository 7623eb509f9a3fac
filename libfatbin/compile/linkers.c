#include "compile/linkers.h"

#include "base/file.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "compile/search.h"

#define LIBRARY_LOADER "fatpatch-nvjitlink"

/* From the directory of a ptxas: in a toolkit, conda or CUDA 13's wheels; and in CUDA 12's wheels.
 * Then the same for Windows. */
static const char *const library_places[] = {
    "../lib*/libnvJitLink.so.1[0-9]", "../../nvjitlink/lib/libnvJitLink.so.1[0-9]",
    "nvJitLink_1[0-9]0_0.dll", "x*64/nvJitLink_1[0-9]0_0.dll",
    "../../nvjitlink/bin/nvJitLink_1[0-9]0_0.dll"};

/* A linker refuses objects from a later ptxas, and one of a later major needs a later driver. */
static bool try_linker(struct toolchains *toolchains, struct ptxas *ptxas, struct linker linker,
                       struct error *error) {
    const char *const question[] = {linker.program, "--version",
                                    linker.library ? "--library" : NULL, linker.library, NULL};
    struct bytes answer;
    if (ptxas->linker.program || !linker.program || !file_info(linker.program).executable)
        return true;
    if (!toolchains_ask(toolchains, question, &answer, error))
        return false;
    struct bytes text = answer;
    unsigned major;
    unsigned minor;
    if (!text_skip_past(&text, "release ") || !text_take_number(&text, &major) ||
        !text_take(&text, ".") || !text_take_number(&text, &minor) ||
        major != ptxas->version.major || minor < ptxas->version.minor)
        return true;

    const char *path = linker.library ? linker.library : linker.program;
    struct digest content;
    if (!file_digest(path, &content, error))
        return false;
    /* The program may be a script that starts the real one. */
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, digest_bytes(&content));
    hasher_add_field(&hasher, answer);
    linker.identity = hasher_finish(&hasher);
    ptxas->linker = linker;
    monitor_message(toolchains->monitor, FATBIN_MESSAGE_DETAIL, "found the linker %s for ptxas %s",
                    path, ptxas->version_text);
    return true;
}

static bool look_beside(struct toolchains *toolchains, struct ptxas *ptxas, const char *path,
                        const char *loader, struct error *error) {
    struct pool *pool = &toolchains->pool;
    const char *directory = path ? path_parent(pool, path, error) : NULL;
    const char *name =
        directory ? pool_format(pool, error, "nvlink%s", system_program_suffix) : NULL;
    const char *nvlink = name ? path_join(pool, directory, name, error) : NULL;
    if (!nvlink || !try_linker(toolchains, ptxas, (struct linker){.program = nvlink}, error))
        return false;
    string_list libraries = {0};
    for (size_t i = 0; i < COUNT_OF(library_places); i++) {
        if (!path_expand(pool, directory, library_places[i], &libraries, error))
            return false;
    }
    FOR_EACH (library, &libraries) {
        if (!try_linker(toolchains, ptxas, (struct linker){.program = loader, .library = *library},
                        error))
            return false;
    }
    return true;
}

bool linkers_find(struct toolchains *toolchains, struct error *error) {
    struct pool *pool = &toolchains->pool;
    const char *loader;
    if (toolchains->linkers_sought)
        return true;
    if (!search_for_companion(pool, LIBRARY_LOADER, &loader, error))
        return false;
    FOR_EACH (ptxas, &toolchains->found) {
        if (!look_beside(toolchains, ptxas, ptxas->path, loader, error) ||
            !look_beside(toolchains, ptxas, path_resolve(pool, ptxas->path, error), loader, error))
            return false;
    }
    toolchains->linkers_sought = true;
    return true;
}
