/* status and sync, which go by an environment's fatpatch.toml or by the roots of a store. */
#include "cli.h"
#include "console.h"
#include "findings.h"
#include "inputs.h"
#include "store.h"
#include "summary.h"

static struct fatbin_report *call_status(struct arguments *arguments) {
    return fatbin_drift(arguments->operands.items, &arguments->options);
}

static void print_status(const struct fatbin_report *report, const struct arguments *arguments) {
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        if (!input_is_shown(report, input) || (arguments->verbosity < 0 && !input->has_finding))
            continue;
        if (input_is_store(input))
            store_print_heading(input);
        else if (input->finding_count && input->has_finding)
            console_heading(input->path, COLOUR_YELLOW, "has drifted");
        else if (input->incomplete)
            console_heading(input->path, COLOUR_YELLOW, NOT_ALL_EXAMINED);
        else
            console_heading(input->path, input->has_finding ? COLOUR_YELLOW : COLOUR_GREEN,
                            "is as it was asked for");
        putchar('\n');
        for (size_t j = 0; j < input->finding_count; j++)
            finding_print(input->findings[j], arguments->verbosity);
        input_print_notes_and_steps(input);
    }
}

const struct command status_command = {
    .name = "status",
    .bit = FOR_STATUS,
    .purpose = "say whether an installer has undone a patch",
    .usage = "[ENV|STORE...]",
    .description =
        "Says whether each environment, or layer of one, still has what add-arch was asked for.\n"
        "That is recorded in its fatpatch.toml. Of a sidecar store, it says which roots have "
        "changed\n"
        "or are gone. It needs no GPU and no ptxas.",
    .epilogue =
        "Example:\n  fatpatch status .venv\n\n"
        "Exit status: 0 nothing has drifted; 1 something has, or was not examined; 2 an error.",
    .has_default_path = true,
    .call = call_status,
    .print = print_status,
};

static struct fatbin_report *call_sync(struct arguments *arguments) {
    return fatbin_sync(arguments->operands.items, &arguments->options);
}

static void print_sync(const struct fatbin_report *report, const struct arguments *arguments) {
    summary_print(report, true, arguments->verbosity);
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        bool is_wanted = arguments->verbosity >= 0 || input->has_finding;
        if (!input_is_store(input) || !input_is_shown(report, input) || !is_wanted)
            continue;
        store_print_heading(input);
        putchar('\n');
        for (size_t j = 0; j < input->finding_count; j++)
            finding_print(input->findings[j], arguments->verbosity);
        input_print_notes_and_steps(input);
    }
}

const struct command sync_command = {
    .name = "sync",
    .bit = FOR_SYNC,
    .purpose = "patch an environment again, as it was asked for",
    .usage = "[ENV|STORE...]",
    .description = "Runs add-arch again on each environment, or layer of one, with the GPUs, the "
                   "driver and the\n"
                   "options that its fatpatch.toml records. What is in the compile cache is not "
                   "compiled again.\n"
                   "Given a sidecar store, it does so for each root, and frees what no root needs.",
    .epilogue = "Example:\n  fatpatch sync .venv\n\nExit status: as for add-arch.",
    .has_default_path = true,
    .call = call_sync,
    .print = print_sync,
};
