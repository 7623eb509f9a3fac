#include "cli.h"
#include "findings.h"

static struct fatbin_report *call(struct arguments *arguments) {
    return fatbin_doctor(arguments->operands.items, &arguments->options);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    findings_print_briefly(report, "no fault found", arguments->verbosity);
}

const struct command doctor_command = {
    .name = "doctor",
    .bit = FOR_DOCTOR,
    .purpose = "find what stands between an environment and a GPU",
    .usage = "[ENV...]",
    .description =
        "Reads an installed environment, for Linux or Windows, and says why it will fail or start\n"
        "slowly on a GPU, and what to do. Nothing in it is run.\n\n"
        "ENV is a conda or virtual environment, or any directory. Of a library, a wheel or a "
        "conda\n"
        "package, less can be told. The GPU and the driver are this machine's, unless --arch and\n"
        "--driver name others. The default is the active or the project's environment.",
    .epilogue =
        "Examples:\n"
        "  fatpatch doctor " ACTIVE_ENVIRONMENT "\n"
        "  fatpatch doctor --arch rtx5090 --driver 576 /mnt/c/Users/me/miniconda3/envs/tracker\n\n"
        "Exit status: 0 no fault was found; 1 one was; 2 an error; 130 interrupted.",
    .has_default_path = true,
    .call = call,
    .print = print,
};
