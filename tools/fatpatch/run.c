#include "cli.h"
#include "platform.h"
#include "recording.h"

#include <stdlib.h>

#define NOT_STARTED (-1)

/* A record that has failed is no reason to hide how the command ended. */
static struct fatbin_report *record(struct arguments *arguments) {
    int ending = NOT_STARTED;
    struct fatbin_report *report =
        recording_run(arguments, arguments->operands.items, NULL, &ending);
    if (ending == NOT_STARTED)
        return report;
    if (!report || report->error)
        console_error("the record is not whole: %s", report ? report->error : "out of memory");
    fatbin_report_free(report);
    arguments_free(arguments);
    platform_end_as(ending);
}

static struct fatbin_report *call(struct arguments *arguments) {
    static char summary[] = "FATPATCH_SIDECAR_SUMMARY=1";
    const struct fatbin_options *options = &arguments->options;
    struct launch launch = {options->sidecar_dir, arguments->operands.items,
                            .mistake = arguments->mistake,
                            .mistake_size = sizeof arguments->mistake};
    if (arguments->verbosity > 0)
        putenv(summary);
    if (options->record || options->pid)
        return record(arguments);
    if (!arguments->operands.count)
        snprintf(
            arguments->mistake, sizeof arguments->mistake,
            "run needs a command, such as: fatpatch run --sidecar-dir store -- python train.py");
    else if (!launch.store)
        snprintf(
            arguments->mistake, sizeof arguments->mistake,
            "run needs the store or a record, as in: fatpatch run --sidecar-dir STORE -- COMMAND");
    else
        platform_run(&launch);
    return NULL;
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    (void)report, (void)arguments;
}

const struct command run_command = {
    .name = "run",
    .bit = FOR_RUN,
    .purpose = "run a program with a sidecar store, or record which modules it uses",
    .usage = "-- COMMAND...",
    .description =
        "With --record, notes which modules COMMAND and its children use, so that 'add-arch "
        "--used'\n"
        "compiles only those. Records add up. With --pid, Ctrl-C ends the recording.\n\n"
        "With --sidecar-dir, COMMAND gives the driver the machine code in a store, which\n"
        "'add-arch --sidecar' has filled. The Python of that store's environment needs "
        "no such help.\nWith -v, each process says at its end how many modules were served.",
    .epilogue = "Examples:\n  fatpatch run --record usage/ -- python track.py video.mp4\n"
                "  fatpatch run --sidecar-dir store -- ./render scene.blend\n\n"
                "Exit status: that of COMMAND; 2 if it could not be started.",
    .call = call,
    .print = print,
};
