#include "cli.h"
#include "console.h"
#include "findings.h"

static struct fatbin_report *call(struct arguments *arguments) {
    return fatbin_verify(arguments->operands.items, &arguments->options);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    findings_print(report, "sound", arguments->verbosity);
    const struct fatbin_gpu *gpu = report->gpu;
    if (!gpu || report->status != FATBIN_OK || arguments->verbosity < 0)
        return;
    putchar('\n');
    console_text(stdout, gpu->name);
    printf(" (%s), with a driver for CUDA %s and no JIT:\n", gpu->arch, gpu->cuda_version);
    printf("  modules: %s loaded, %s refused, %s crashed the driver\n",
           figure_count(gpu->loaded).text, figure_count(gpu->refused).text,
           figure_count(gpu->crashed).text);
    printf("  kernels: %s compared with JIT, of which %s differ\n",
           figure_count(gpu->compared_kernels).text, figure_count(gpu->differing_kernels).text);
}

const struct command verify_command = {
    .name = "verify",
    .bit = FOR_VERIFY,
    .purpose = "check a file's fatbins, the references to them, and a package's hashes",
    .usage = "PATH...",
    .description =
        "Checks that every reference leads to a whole fatbin, that every cubin matches its "
        "header\n"
        "and holds its PTX's kernels, and that the hashes in patch records and packages are true.\n"
        "With --gpu the driver loads each module too. No kernel is run.",
    .epilogue = "Example:\n  fatpatch verify dist/\n\nExit status: 0 sound; 1 a fault was found; 2 "
                "an error.",
    .least_operands = 1,
    .operands_hint = "a path, such as: fatpatch verify libtensorflow_cc.so.2",
    .call = call,
    .print = print,
};
