#include "cli.h"
#include "console.h"
#include "inputs.h"

static struct fatbin_report *call(struct arguments *arguments) {
    return fatbin_extract(arguments->operands.items, &arguments->options);
}

struct harvest {
    size_t counts[FATBIN_ENTRY_LTO_IR + 1];
    uint64_t size;
};

static void gather(struct harvest *harvest, const struct fatbin_module *module, int verbosity) {
    for (size_t i = 0; i < module->entry_count; i++) {
        const struct fatbin_entry *entry = module->entries[i];
        if (!entry->extracted_to)
            continue;
        harvest->counts[entry->kind]++;
        harvest->size += entry->size;
        if (verbosity > 0)
            console_line("", entry->extracted_to);
    }
}

static void print_input(const struct fatbin_input *input, int verbosity) {
    struct harvest harvest = {0};
    for (size_t i = 0; i < input->file_count; i++) {
        for (size_t j = 0; j < input->files[i]->module_count; j++) {
            const struct fatbin_module *module = input->files[i]->modules[j];
            gather(&harvest, module, verbosity);
            for (size_t k = 0; k < module->member_count; k++)
                gather(&harvest, module->members[k], verbosity);
        }
    }
    size_t cubins = harvest.counts[FATBIN_ENTRY_CUBIN];
    if (input->output) {
        console_heading(input->path, COLOUR_GREEN,
                        input->action == FATBIN_WRITTEN ? "extracted" : "would extract");
        printf(" %s PTX and %s cubin%s, %s", figure_count(harvest.counts[FATBIN_ENTRY_PTX]).text,
               figure_count(cubins).text, plural(cubins), figure_size(harvest.size).text);
        console_line(" -> ", input->output);
    } else {
        console_heading(input->path, COLOUR_YELLOW, "no entry to extract");
        putchar('\n');
    }
    input_print_notes_and_steps(input);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    for (size_t i = 0; arguments->verbosity >= 0 && i < report->input_count; i++) {
        if (input_is_shown(report, report->inputs[i]) &&
            report->inputs[i]->action != FATBIN_DUPLICATE)
            print_input(report->inputs[i], arguments->verbosity);
    }
}

const struct command extract_command = {
    .name = "extract",
    .bit = FOR_EXTRACT,
    .purpose = "write PTX and cubins as files",
    .usage = "PATH... -o DIR",
    .description = "Writes each entry, decompressed, as DIR/FILE.MODULE.ARCH.ptx or .cubin. A "
                   "module keeps its\n"
                   "number when the file is patched. --arch matches the architecture that an entry "
                   "was built for.",
    .epilogue =
        "Example:\n  fatpatch extract libxgboost.so -o ptx/ --kind ptx --kernel \"*Histogram*\"\n\n"
        "Exit status: 0 done; 1 something was not examined; 2 an error.",
    .least_operands = 1,
    .operands_hint = "a path, such as: fatpatch extract libxgboost.so -o entries/",
    .call = call,
    .print = print,
};
