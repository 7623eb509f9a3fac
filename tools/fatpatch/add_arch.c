#include "cli.h"
#include "console.h"
#include "summary.h"

#include <inttypes.h>

#define OPERANDS_HINT                                                                              \
    "an architecture and a path, such as: fatpatch add-arch sm_120 libtensorflow_cc.so.2"

static struct fatbin_report *call(struct arguments *arguments) {
    const char *const *paths = arguments_take_gpus(arguments);
    if (*paths)
        return fatbin_add_arch(paths, &arguments->options);
    snprintf(arguments->mistake, sizeof arguments->mistake, "add-arch needs " OPERANDS_HINT);
    return NULL;
}

static void print_shard(const struct fatbin_shard *shard) {
    if (shard)
        printf("shard %" PRIu32 "/%" PRIu32
               ": %s of %s jobs (%s compiled, %s cached, %s not compiled)\n"
               "Once all shards are in one cache, run the same command without --shard.\n",
               shard->number, shard->count, figure_count(shard->jobs).text,
               figure_count(shard->all_jobs).text, figure_count(shard->compiled).text,
               figure_count(shard->cached).text,
               figure_count(shard->jobs - shard->compiled - shard->cached).text);
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    if (!report->shard && !(report->part_count && report->parts[0]->shard))
        summary_print(report, !arguments->options.output, arguments->verbosity);
    else if (report->status == FATBIN_OK && arguments->verbosity >= 0)
        for (size_t i = 0; i <= report->part_count; i++)
            print_shard(i ? report->parts[i - 1]->shard : report->shard);
}

const struct command add_arch_command = {
    .name = "add-arch",
    .bit = FOR_ADD_ARCH,
    .purpose = "compile a file's PTX for a GPU and embed the machine code",
    .usage = "ARCH[,ARCH...] PATH...",
    .description =
        "Compiles the PTX in each PATH for ARCH, and writes the machine code back. A file is\n"
        "replaced only after its patched copy has been verified.\n\n"
        "ARCH is sm_120, 12.0, a GPU such as rtx5090 or h100, or native (asks the driver).\n"
        "PATH is a library or an executable for Linux or Windows, a .fatbin, a wheel, a conda\n"
        "package, an archive, an image, an installed environment, or a directory of any of them.\n"
        "With --arch or --site, ARCH is left out.",
    .epilogue =
        "Examples:\n"
        "  fatpatch add-arch sm_120 libtensorflow_cc.so.2\n"
        "  fatpatch add-arch --dry-run rtx5090 xgboost.dll\n"
        "  fatpatch add-arch sm_120 tensorflow-2.7.0-cp37-cp37m-win_amd64.whl -o dist/\n"
        "  fatpatch add-arch sm_90,sm_120 channel/linux-64/*.conda -o patched/linux-64/\n"
        "  fatpatch add-arch native " ACTIVE_ENVIRONMENT "\n\n"
        "Exit status: 0 every module is served; 1 some still need JIT, cannot run, or were not\n"
        "examined; 2 an error, which leaves no file half written; 130 interrupted.",
    .least_operands = 1,
    .operands_hint = OPERANDS_HINT,
    .call = call,
    .print = print,
};
