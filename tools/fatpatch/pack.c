#include "cli.h"
#include "console.h"

#include <inttypes.h>

#define OPERANDS_HINT                                                                              \
    "an architecture and an input, such as: fatpatch pack sm_120 kernels.ll -o kernels.fatbin"

static struct fatbin_report *call(struct arguments *arguments) {
    const char *const *paths = arguments_take_gpus(arguments);
    if (*paths)
        return fatbin_pack(paths, &arguments->options);
    snprintf(arguments->mistake, sizeof arguments->mistake, "pack needs " OPERANDS_HINT);
    return NULL;
}

static void print_entry(const struct fatbin_entry *entry) {
    char form[32] = "cubin";
    if (entry->kind == FATBIN_ENTRY_PTX)
        snprintf(form, sizeof form, "PTX %" PRIu32 ".%" PRIu32, entry->major_version,
                 entry->minor_version);
    printf("  %-8s %-8s %10s\n", entry->arch, form, figure_size(entry->stored_size).text);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    if (report->status != FATBIN_OK || arguments->verbosity < 0)
        return;
    const struct fatbin_input *output = report->inputs[0];
    const struct fatbin_file *file = output->files[0];
    const struct fatbin_module *module = file->modules[0];
    console_heading(output->path, COLOUR_GREEN,
                    output->action == FATBIN_WRITTEN ? "packed" : "would be written");
    putchar('\n');
    for (size_t i = 0; i < report->target_count; i++) {
        if (module->verdicts[i]->outcome == FATBIN_WILL_COMPILE)
            printf("  %-8s %-8s %10s\n", report->targets[i], "cubin", "to compile");
    }
    for (size_t i = 0; i < module->entry_count; i++)
        print_entry(module->entries[i]);
    if (file->oldest_driver)
        printf("  driver: %" PRIu32 " or later\n", file->oldest_driver);
    for (size_t i = 0; i < output->note_count; i++)
        console_line(" note: ", output->notes[i]);
}

const struct command pack_command = {
    .name = "pack",
    .bit = FOR_PACK,
    .purpose = "build a fatbin from LLVM IR, PTX or cubins",
    .usage = "ARCH[,ARCH...] INPUT... -o FILE",
    .description =
        "Builds a fatbin with machine code for each ARCH, and with PTX for later GPUs.\n\n"
        "INPUT is LLVM IR as text or bitcode, PTX, or a cubin. All the IR is linked into one\n"
        "module. PTX and cubins are not linked: each is that module for one architecture, and the\n"
        "driver loads only one of them.",
    .epilogue = "Examples:\n"
                "  fatpatch pack sm_86,sm_120 kernels.ll helpers.bc -o kernels.fatbin\n"
                "  fatpatch pack sm_90,sm_120 kernels.ptx tuned.sm_90.cubin -o kernels.fatbin\n\n"
                "Exit status: 0 done; 2 an error, and nothing was written; 130 interrupted.",
    .least_operands = 1,
    .operands_hint = OPERANDS_HINT,
    .call = call,
    .print = print,
};
