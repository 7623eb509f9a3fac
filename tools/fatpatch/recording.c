#include "recording.h"

#include "console.h"
#include "platform.h"

/* The library of a store that was named records too. */
static uint32_t start(void *context, const char *store, const char *const *variables) {
    struct launch *launch = context;
    launch->store = launch->store ? launch->store : store;
    launch->variables[1] = variables;
    return platform_spawn(launch);
}

static void print_count(uint64_t count, const char *text) {
    if (count)
        fprintf(stderr, "; %s %s", figure_count(count).text, text);
}

static void print_usage(const char *directory, const struct fatbin_usage *usage) {
    fputs("fatpatch: ", stderr);
    console_text(stderr, directory);
    fprintf(stderr, " has %s used module%s", figure_count(usage->modules).text,
            plural(usage->modules));
    if (usage->generated)
        fprintf(stderr, ", %s of them generated", figure_count(usage->generated).text);
    if (usage->ptx_size)
        fprintf(stderr, "; compiling their %s of PTX takes roughly %s of CPU time",
                figure_size(usage->ptx_size).text, figure_rough_duration(usage->cpu_seconds).text);
    print_count(usage->with_jit_options, "cannot be served, for a JIT option that may change code");
    print_count(usage->linked, "cannot be served, for going to the driver's linker");
    if (usage->has_whole_libraries)
        fputs("; whole libraries were recorded, since the system does not show what was read",
              stderr);
    fputc('\n', stderr);
}

struct fatbin_report *recording_run(struct arguments *arguments, const char *const *command,
                                    const char *const *variables, int *ending) {
    struct launch launch = {arguments->options.sidecar_dir,
                            command,
                            {variables},
                            .mistake = arguments->mistake,
                            .mistake_size = sizeof arguments->mistake,
                            .keeps_output_clear = arguments->json && variables};
    struct fatbin_options options = arguments->options;
    options.flags &= ~(uint64_t)FATBIN_DEFAULT_PATH;
    struct fatbin_report *report = fatbin_record(*command ? start : NULL, &launch, &options);
    if (arguments->mistake[0]) {
        fatbin_report_free(report);
        return NULL;
    }
    if (launch.child)
        *ending = platform_wait(&launch);
    if (report && report->usage && arguments->verbosity >= 0)
        print_usage(arguments->options.record, report->usage);
    return report;
}
