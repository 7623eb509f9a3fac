#include "cli.h"
#include "console.h"
#include "inputs.h"

#include <inttypes.h>

static struct fatbin_report *call(struct arguments *arguments) {
    if (arguments->options.targets)
        return fatbin_prune(arguments->operands.items, &arguments->options);
    snprintf(arguments->mistake, sizeof arguments->mistake,
             "prune needs the GPUs to keep, such as: fatpatch prune --keep sm_120 PATH");
    return NULL;
}

static void print_target(const struct fatbin_file *file, size_t target, const char *name,
                         int verbosity) {
    const struct fatbin_totals *totals = file->totals[target];
    printf("  %s: %s of %s module%s served", name, figure_count(totals->served).text,
           figure_count(file->module_count).text, plural(file->module_count));
    if (totals->jit_ptx_size)
        printf("; %s of PTX kept for JIT", figure_size(totals->jit_ptx_size).text);
    putchar('\n');
    if (!totals->cannot_run)
        return;
    printf("    %s cannot run, as before; any PTX was kept. See: fatpatch check %s\n",
           figure_count(totals->cannot_run).text, name);
    for (size_t i = 0; verbosity > 0 && i < file->module_count; i++) {
        if (file->modules[i]->verdicts[target]->before == FATBIN_CANNOT_RUN)
            printf("      at offset %#" PRIx64 "\n", file->modules[i]->offset);
    }
}

static void print_sizes(const struct fatbin_file *file) {
    const struct fatbin_pruning *pruning = file->pruning;
    if (file->action == FATBIN_WOULD_WRITE)
        printf("  to drop: %s of GPU code\n", figure_size(pruning->dropped_size).text);
    if (file->action == FATBIN_WRITTEN)
        printf("  dropped: %s of GPU code\n  size: %s -> %s (%+.1f%%)\n",
               figure_size(pruning->dropped_size).text, figure_size(file->size_before).text,
               figure_size(file->size_after).text,
               100 * ((double)file->size_after / (double)file->size_before - 1));
    if (file->action == FATBIN_WRITTEN && file->size_after >= file->size_before)
        puts("    It could only be zeroed, which saves room once the file is compressed.");
    if (pruning->lost_gpus)
        console_paragraph("  no longer runs on: ", pruning->lost_gpus);
    if (!pruning->left_size)
        return;
    const struct fatbin_reason_info *reason = fatbin_reason_info(pruning->reason);
    printf("  left: %s of GPU code %s\n", figure_size(pruning->left_size).text,
           pruning->refused ? reason->explanation : "that the program may do more with than load");
    if (pruning->refused && pruning->detail)
        console_line("    ", pruning->detail);
    if (pruning->refused)
        console_paragraph("    ", reason->remedy);
}

static const char *describe(const struct fatbin_input *input) {
    switch (input->action) {
    case FATBIN_WRITTEN:
        return "pruned";
    case FATBIN_WOULD_WRITE:
        return "would be written";
    case FATBIN_COPIED:
        return "copied unchanged";
    case FATBIN_FAILED:
        return "stopped by an error, after these were pruned";
    case FATBIN_SKIPPED:
        return "skipped, since its output is pruned already";
    case FATBIN_DUPLICATE:
        return "the same file as an earlier input";
    default:
        return input->incomplete ? NOT_ALL_EXAMINED "; unchanged" : "nothing dropped; unchanged";
    }
}

static void print_input(const struct fatbin_report *report, const struct fatbin_input *input,
                        const struct arguments *arguments) {
    bool found = input->has_finding;
    if (arguments->verbosity < 0 && !found)
        return;
    console_heading(input->path, found ? COLOUR_YELLOW : COLOUR_GREEN, describe(input));
    if (input->output && (arguments->options.output || input_is_package(input)))
        console_line(" -> ", input->output);
    else
        putchar('\n');
    for (size_t i = 0; i < input->file_count; i++) {
        const struct fatbin_file *file = input->files[i];
        if (input_is_collection(input) || !file->pruning)
            input_print_file_name(file);
        if (!file->pruning || file->action == FATBIN_SKIPPED)
            continue;
        for (size_t target = 0; file->module_count && target < report->target_count; target++)
            print_target(file, target, report->targets[target], arguments->verbosity);
        print_sizes(file);
    }
    input_print_notes_and_steps(input);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    for (size_t i = 0; i < report->input_count; i++) {
        if (input_is_shown(report, report->inputs[i]))
            print_input(report, report->inputs[i], arguments);
    }
}

const struct command prune_command = {
    .name = "prune",
    .bit = FOR_PRUNE,
    .purpose = "drop the code that your GPUs never run",
    .usage = "--keep ARCH[,ARCH...] PATH...",
    .description =
        "Drops the machine code that the kept GPUs never pick, and makes the file smaller. A kept\n"
        "GPU never loses its code. Pruning cannot be undone, so in place it needs --yes.",
    .epilogue = "Examples:\n"
                "  fatpatch prune --keep sm_120 --dry-run libtensorflow_cc.so.2\n"
                "  fatpatch prune --keep sm_90,sm_120 --drop-ptx xgboost-*.whl -o dist/\n"
                "  fatpatch prune --keep native --yes " ACTIVE_ENVIRONMENT "\n\n"
                "Exit status: 0 done; 1 a kept GPU cannot run some module, or a file cannot be\n"
                "changed; 2 an error, and that input is unchanged; 130 interrupted.",
    .least_operands = 1,
    .operands_hint = "a path, such as: fatpatch prune --keep sm_120 --yes libtensorflow_cc.so.2",
    .call = call,
    .print = print,
};
