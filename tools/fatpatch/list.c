#include "cli.h"
#include "console.h"
#include "contents.h"
#include "inputs.h"
#include "store.h"

static struct fatbin_report *call(struct arguments *arguments) {
    if (arguments->verbosity > 0)
        arguments->options.flags |= FATBIN_LIST_KERNELS;
    return fatbin_list(arguments->operands.items, &arguments->options);
}

static void print_input(const struct fatbin_input *input, int verbosity) {
    size_t modules = 0;
    size_t unloaded = 0;
    for (size_t i = 0; i < input->file_count; i++) {
        modules += input->files[i]->module_count;
        for (size_t j = 0; j < input->files[i]->module_count; j++)
            unloaded += input->files[i]->modules[j]->is_unloaded;
    }
    console_text(stdout, input->path);
    if (unloaded)
        printf(": %s module%s, and %s fatbin%s that no driver is given\n",
               figure_count(modules - unloaded).text, plural(modules - unloaded),
               figure_count(unloaded).text, plural(unloaded));
    else if (modules)
        printf(": %s module%s\n", figure_count(modules).text, plural(modules));
    else if (input->action == FATBIN_EXCLUDED)
        puts(": excluded");
    else
        puts(input->incomplete ? ": " NOT_ALL_EXAMINED : ": no GPU code");
    for (size_t i = 0; i < input->file_count; i++) {
        if (!input->files[i]->module_count)
            continue;
        if (input_is_collection(input))
            console_line(" ", input->files[i]->path);
        contents_print(input->files[i], verbosity);
    }
    input_print_notes_and_steps(input);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    for (size_t i = 0; arguments->verbosity >= 0 && i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        if (!input_is_shown(report, input) || input->action == FATBIN_DUPLICATE)
            continue;
        if (input_is_store(input))
            store_print_roots(input, arguments->verbosity);
        if (!input_is_store(input) || input->file_count || input->note_count)
            print_input(input, arguments->verbosity);
    }
}

const struct command list_command = {
    .name = "list",
    .bit = FOR_LIST,
    .purpose = "show modules, architectures and sizes",
    .usage = "PATH...",
    .description =
        "Shows the GPU code in each file by architecture. With -v it goes down to each module's\n"
        "entries, with their versions, options and kernels. Of a sidecar store, it shows the "
        "roots.",
    .epilogue = "Example:\n  fatpatch list libtensorflow_cc.so.2\n\nExit status: 0 done; 1 "
                "something was not examined; 2 an error.",
    .least_operands = 1,
    .operands_hint = "a path, such as: fatpatch list libtensorflow_cc.so.2",
    .call = call,
    .print = print,
};
