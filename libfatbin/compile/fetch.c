#include "compile/fetch.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/process.h"
#include "base/system.h"
#include "base/text.h"
#include "compile/search.h"

static bool find_installer(struct pool *pool, string_list *words, struct error *error) {
    static const char *const programs[] = {"pip", "pip3", "uv"};
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        const char *path;
        if (!search_for_companion(pool, programs[i], &path, error))
            return false;
        if (path)
            return VECTOR_PUSH(pool, error, words, path) &&
                   (programs[i][0] == 'p' || VECTOR_PUSH(pool, error, words, "pip"));
    }
    return FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN, "install one of them, or give --ptxas",
                     "ptxas cannot be fetched, since neither pip nor uv is on PATH");
}

static bool fetch(struct pool *pool, const struct ptxas_wheel *wheel,
                  const struct fatbin_callbacks *monitor, struct error *error) {
    const char *releases;
    string_list words = {0};
    if (!search_find_releases(pool, &releases, error) || !find_installer(pool, &words, error))
        return false;
    if (!releases)
        return FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN, "set HOME, or give --ptxas",
                         "ptxas cannot be fetched, since there is no place for it");
    const char *target = path_join(pool, releases, wheel->name, error);
    const char *linker = wheel->linker && wheel->linker[0] ? wheel->linker : NULL;
    const char *const rest[] = {
        "install",          "--upgrade", "--no-deps", "--only-binary=:all:", "--target", target,
        wheel->requirement, linker,      NULL};
    for (size_t i = 0; i < COUNT_OF(rest); i++) {
        if (!target || !VECTOR_PUSH(pool, error, &words, rest[i]))
            return false;
    }
    struct process_request request = {words.items, system_temporary_directory(),
                                      .watch = monitor_watch, .context = (void *)monitor};
    struct process_result result;
    if (!process_run(pool, &request, &result, error) || !monitor_continue(monitor, error))
        return false;
    struct bytes line = bytes_of_text("");
    while (text_take_word(&result.output, "\r\n", &line))
        continue;
    return process_succeeded(&result) ||
           FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN, "check the network, or give --ptxas",
                     "%s could not fetch %s: %.*s", words.items[0], wheel->requirement,
                     TEXT_ARGUMENT(line));
}

bool fetch_ptxas(const struct ptxas_wheel *wheel, const struct fatbin_callbacks *monitor,
                 struct error *error) {
    struct pool pool = {0};
    bool fetched = fetch(&pool, wheel, monitor, error);
    pool_free(&pool);
    return fetched;
}
