#include "cli.h"
#include "platform.h"

#include <stdlib.h>

static struct fatbin_report *call(struct arguments *arguments) {
    static char summary[] = "FATPATCH_SIDECAR_SUMMARY=1";
    const char *store = arguments->options.sidecar_dir;
    if (arguments->verbosity > 0)
        putenv(summary);
    if (store)
        platform_run(store, arguments->operands.items, arguments->mistake,
                     sizeof arguments->mistake);
    else
        snprintf(arguments->mistake, sizeof arguments->mistake,
                 "run needs the store, as in: fatpatch run --sidecar-dir STORE -- COMMAND");
    return NULL;
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    (void)report, (void)arguments;
}

const struct command run_command = {
    .name = "run",
    .bit = FOR_RUN,
    .purpose = "run a program with a sidecar store",
    .usage = "--sidecar-dir DIR -- COMMAND...",
    .description =
        "Runs COMMAND so that it gives the driver the machine code in a store, which\n"
        "'add-arch --sidecar' has filled. The Python of that store's environment needs "
        "no such help.\nWith -v, each process says at its end how many modules were served.",
    .epilogue = "Example:\n  fatpatch run --sidecar-dir store -- ./render scene.blend\n\n"
                "Exit status: that of COMMAND; 2 if it could not be started.",
    .least_operands = 1,
    .operands_hint = "a command, such as: fatpatch run --sidecar-dir store -- python train.py",
    .call = call,
    .print = print,
};
