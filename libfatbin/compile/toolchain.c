#include "compile/toolchain.h"

#include "base/file.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "compile/probes.h"
#include "compile/search.h"
#include "fatbin/ptx.h"

enum {
    PROBE_TIMEOUT_SECONDS = 60
};

bool toolchains_ask(struct toolchains *toolchains, const char *const *arguments,
                    struct bytes *answer, struct error *error) {
    struct process_request request = {
        .arguments = arguments,
        .directory = "/",
        .timeout_seconds = PROBE_TIMEOUT_SECONDS,
        .watch = monitor_watch,
        .context = (void *)toolchains->monitor,
    };
    struct process_result result;
    if (!process_run(&toolchains->pool, &request, &result, error) ||
        !monitor_continue(toolchains->monitor, error))
        return false;
    *answer = result.output;
    return true;
}

static bool take_dotted(struct bytes *text, unsigned *number) {
    return text_take(text, ".") && text_take_number(text, number);
}

static bool probe(struct toolchains *toolchains, struct ptxas *ptxas, struct error *error) {
    struct pool *pool = &toolchains->pool;
    const char *path = ptxas->path;
    struct ptxas_version *version = &ptxas->version;
    struct bytes text;
    ptxas->file = file_info(path);
    if (!toolchains_ask(toolchains, (const char *const[]){path, "--version", NULL}, &text, error))
        return false;
    if (!text_skip_past(&text, ", V") || !text_take_number(&text, &version->major) ||
        !take_dotted(&text, &version->minor) || !take_dotted(&text, &version->patch))
        return FAIL(error, FATBIN_ERROR_TOOLCHAIN, "%s does not answer --version as ptxas does",
                    path);
    ptxas->version_text =
        pool_format(pool, error, "%u.%u.%u", version->major, version->minor, version->patch);
    if (!ptxas->version_text)
        return false;
    if (probes_recall(pool, toolchains->cache, ptxas))
        return true;

    if (!toolchains_ask(toolchains, (const char *const[]){path, "--help", NULL}, &text, error))
        return false;
    ptxas->can_split = text_contains(text, "--split-compile ");
    while (text_skip_past(&text, "'sm_")) {
        struct arch target;
        if (arch_take(&text, &target) && !VECTOR_PUSH(pool, error, &ptxas->targets, target))
            return false;
    }

    /* Every version names its newest PTX when it refuses a newer one. */
    const char *const too_new[] = {path, "--input-as-string", ".version 99.9", NULL};
    unsigned major;
    unsigned minor;
    if (!toolchains_ask(toolchains, too_new, &text, error))
        return false;
    if (!ptxas->targets.count || !text_skip_past(&text, "current version is '") ||
        !text_take_number(&text, &major) || !take_dotted(&text, &minor))
        return FAIL(error, FATBIN_ERROR_TOOLCHAIN, "%s does not say what it supports", path);
    ptxas->newest_ptx = PTX_VERSION(major, minor);
    return true;
}

static bool is_repeat(const string_list *paths, const char *const *path) {
    for (const char *const *earlier = paths->items; earlier < path; earlier++) {
        if (file_is_same(file_info(*earlier), file_info(*path)))
            return true;
    }
    return false;
}

bool toolchains_find(struct toolchains *toolchains, const char *const *given, struct error *error) {
    struct pool *pool = &toolchains->pool;
    string_list paths = {0};
    bool searching = !given || !*given;
    toolchains->were_named = !searching;
    for (; given && *given; given++) {
        if (!VECTOR_PUSH(pool, error, &paths, *given))
            return false;
    }
    if (searching && !search_for_ptxas(pool, toolchains->monitor, &paths, error))
        return false;

    FOR_EACH (path, &paths) {
        if (is_repeat(&paths, path))
            continue;
        struct ptxas ptxas = {.path = path_absolute(pool, *path, error)};
        if (ptxas.path && probe(toolchains, &ptxas, error)) {
            if (!VECTOR_PUSH(pool, error, &toolchains->found, ptxas))
                return false;
            continue;
        }
        if (error->status != FATBIN_ERROR_TOOLCHAIN)
            return false;
        if (!searching)
            return FAIL_IN(error, "check --ptxas");
        const char *why = pool_copy(pool, bytes_of_text(error->cause), error);
        if (!why || !VECTOR_PUSH(pool, error, &toolchains->unusable, why))
            return false;
    }
    return true;
}

static bool identify(struct ptxas *ptxas, struct error *error) {
    if (ptxas->has_identity)
        return true;
    struct mapping program;
    if (!file_map(ptxas->path, &program, error))
        return false;
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, program.bytes);
    /* The program may be a script that starts the real one. */
    hasher_add_field(&hasher, bytes_of_text(ptxas->version_text));
    ptxas->identity = hasher_finish(&hasher);
    ptxas->has_identity = true;
    file_unmap(&program);
    return true;
}

bool ptxas_adopt(struct ptxas *ptxas, struct error *error) {
    ptxas->chosen = identify(ptxas, error);
    return ptxas->chosen;
}

void toolchains_remember(struct toolchains *toolchains) {
    struct error ignored;
    FOR_EACH (ptxas, &toolchains->found) {
        if (!ptxas->is_noted && probes_suit(ptxas) && identify(ptxas, &ignored))
            probes_remember(toolchains->cache, ptxas);
    }
}
