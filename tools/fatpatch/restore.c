#include "cli.h"
#include "console.h"
#include "findings.h"
#include "inputs.h"

enum {
    BRIEF_FILES = 10
};

static struct fatbin_report *call(struct arguments *arguments) {
    return fatbin_restore(arguments->operands.items, &arguments->options);
}

static const char *describe(const struct fatbin_input *input) {
    switch (input->action) {
    case FATBIN_STORED:
    case FATBIN_WRITTEN:
        return "restored";
    case FATBIN_WOULD_WRITE:
        return "would be restored";
    case FATBIN_FAILED:
        return "stopped by an error, after these were restored";
    case FATBIN_DUPLICATE:
        return "the same file as an earlier input";
    default:
        return input->incomplete    ? NOT_ALL_EXAMINED "; unchanged"
               : input->has_finding ? "unchanged"
                                    : "nothing to restore; unchanged";
    }
}

static void print_input(const struct fatbin_input *input, bool in_place, int verbosity) {
    console_heading(input->path, COLOUR_GREEN, describe(input));
    if (input->output && !in_place)
        console_line(" -> ", input->output);
    else
        putchar('\n');
    if (input->output_sha256 && !input_is_collection(input))
        printf("  sha256: %s, as recorded\n", input->output_sha256);
    size_t limit = verbosity <= 0 && input_is_installed(input) ? BRIEF_FILES : SIZE_MAX;
    size_t count = 0;
    for (size_t i = 0; input_is_collection(input) && i < input->file_count; i++) {
        if (file_gains(input->files[i]) && count++ < limit)
            input_print_file_name(input->files[i]);
    }
    if (count > limit)
        printf(" and %zu more files, which -v shows\n", count - limit);
    for (size_t i = 0; i < input->finding_count; i++)
        finding_print(input->findings[i], 0);
    input_print_notes_and_steps(input);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    for (size_t i = 0; arguments->verbosity >= 0 && i < report->input_count; i++) {
        if (input_is_shown(report, report->inputs[i]))
            print_input(report->inputs[i], !arguments->options.output, arguments->verbosity);
    }
}

const struct command restore_command = {
    .name = "restore",
    .bit = FOR_RESTORE,
    .purpose = "undo fix and add-arch, byte for byte",
    .usage = "[PATH...]",
    .description =
        "Rebuilds the original from the record inside a patched file, and checks it against the\n"
        "recorded hash. In an environment it restores the packages' records too. Of an archive it\n"
        "restores the members, but not the compressed bytes. It also removes what fix has set up.\n"
        "The default is the active or the project's environment.",
    .epilogue =
        "Example:\n  fatpatch restore " ACTIVE_ENVIRONMENT "\n\n"
        "Exit status: 0 done, or nothing was patched; 1 something was left or not examined; 2 an\n"
        "error, and that file is unchanged.",
    .has_default_path = true,
    .call = call,
    .print = print,
};
