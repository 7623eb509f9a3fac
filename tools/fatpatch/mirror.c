#include "cli.h"
#include "console.h"
#include "findings.h"
#include "inputs.h"
#include "summary.h"

#include <stdlib.h>

#define OPERANDS_HINT                                                                              \
    "an architecture and a source, such as: fatpatch mirror sm_120 channel/ -o public/"

static struct fatbin_report *call(struct arguments *arguments) {
    const char *const *paths = arguments_take_gpus(arguments);
    if (*paths)
        return fatbin_mirror(paths, &arguments->options);
    snprintf(arguments->mistake, sizeof arguments->mistake, "mirror needs " OPERANDS_HINT);
    return NULL;
}

/* Most of a channel has no GPU code, and would bury the rest. */
static void print_packages(const struct fatbin_report *report, int verbosity) {
    const struct fatbin_input **shown = calloc(report->input_count, sizeof(void *));
    struct fatbin_report packages = *report;
    packages.input_count--;
    if (shown && verbosity <= 0) {
        packages.inputs = shown;
        packages.input_count = 0;
        for (size_t i = 0; i + 1 < report->input_count; i++) {
            if (report->inputs[i]->file_count || report->inputs[i]->note_count)
                shown[packages.input_count++] = report->inputs[i];
        }
    }
    summary_print(&packages, false, verbosity);
    free((void *)shown);
    if (packages.input_count && verbosity >= 0)
        putchar('\n');
}

/* The last input stands for the whole. */
static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    if (report->shard)
        add_arch_command.print(report, arguments);
    if (report->shard || report->status != FATBIN_OK)
        return;
    const struct fatbin_input *whole = report->inputs[report->input_count - 1];
    print_packages(report, arguments->verbosity);
    if (arguments->verbosity < 0 && !whole->has_finding)
        return;
    console_heading(whole->path, report->exit_status ? COLOUR_YELLOW : COLOUR_GREEN,
                    whole->action == FATBIN_WOULD_WRITE ? "would be mirrored"
                    : report->exit_status == EXIT_ERROR ? "mirrored, but for what failed"
                    : whole->action == FATBIN_WRITTEN   ? "mirrored"
                                                        : "nothing new");
    console_line(" -> ", whole->output);
    input_print_notes_and_steps(whole);
    for (size_t i = 0; i < whole->finding_count; i++)
        finding_print(whole->findings[i], arguments->verbosity);
}

const struct command mirror_command = {
    .name = "mirror",
    .bit = FOR_MIRROR,
    .purpose = "keep a patched copy of a conda channel or a wheel index",
    .usage = "ARCH[,ARCH...] SOURCE -o DIR",
    .description =
        "Patches the packages of SOURCE, a local conda channel or a directory of wheels, and "
        "makes\n"
        "DIR a channel or an index for a static web server. A rerun reads only what is new. A "
        "name\n"
        "that was published never gets other bytes: a further GPU gives a new file, which clients\n"
        "prefer.",
    .epilogue =
        "Examples:\n"
        "  fatpatch mirror sm_90,sm_120 channel/ -o public/conda/\n"
        "  fatpatch mirror rtx5090 wheels/ -o public/pypi/ --fail-on cannot-run\n"
        "  fatpatch mirror sm_120 wheels/ -o public/pypi/ --withdraw --keep-revisions 2\n\n"
        "Exit status: 0 every package is served; 1 some still need JIT, cannot run, or were left\n"
        "out; 2 an error, and the other packages were mirrored; 130 interrupted.",
    .least_operands = 1,
    .operands_hint = OPERANDS_HINT,
    .call = call,
    .print = print,
};
