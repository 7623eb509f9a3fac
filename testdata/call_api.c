/* Calls one function of the library, for the benchmarks. An empty argument gives no option.
 * call_api FUNCTION GPUS OUTPUT CACHE PTXAS PATH... */
#include "../libfatbin/include/fatbin.h"

#include <string.h>

typedef struct fatbin_report *function(const char *const *paths,
                                       const struct fatbin_options *options);

static struct fatbin_report *cache(const char *const *words, const struct fatbin_options *options) {
    if (strcmp(words[0], "export") == 0)
        return fatbin_cache_export(words[1], options);
    if (strcmp(words[0], "import") == 0)
        return fatbin_cache_import(words[1], options);
    return (strcmp(words[0], "clean") == 0 ? fatbin_cache_clean : fatbin_cache_info)(options);
}

static struct fatbin_report *fix(const char *const *paths, const struct fatbin_options *options) {
    struct fatbin_options confirmed = *options;
    confirmed.flags |= FATBIN_CONFIRMED;
    return fatbin_fix(paths, false, &confirmed);
}

static const struct {
    const char *name;
    function *call;
} functions[] = {
    {"add-arch", fatbin_add_arch}, {"cache", cache},
    {"check", fatbin_check},       {"doctor", fatbin_doctor},
    {"extract", fatbin_extract},   {"fix", fix},
    {"list", fatbin_list},         {"mirror", fatbin_mirror},
    {"pack", fatbin_pack},         {"prune", fatbin_prune},
    {"restore", fatbin_restore},   {"status", fatbin_drift},
    {"sync", fatbin_sync},         {"verify", fatbin_verify},
};

static const char *unless_empty(const char *text) {
    return text[0] ? text : NULL;
}

int main(int argc, char **argv) {
    for (size_t i = 0; argc > 6 && i < sizeof functions / sizeof *functions; i++) {
        if (strcmp(argv[1], functions[i].name) != 0)
            continue;
        struct fatbin_options options = {
            .size = sizeof options,
            .targets = unless_empty(argv[2]),
            .output = unless_empty(argv[3]),
            .cache_dir = unless_empty(argv[4]),
            .ptxas = (const char *const[]){unless_empty(argv[5]), NULL},
        };
        struct fatbin_report *report = functions[i].call((const char *const *)argv + 6, &options);
        int status = report && report->exit_status < 2 ? 0 : 2;
        fatbin_report_free(report);
        return status;
    }
    return 2;
}
