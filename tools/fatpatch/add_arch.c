#include "arguments.h"
#include "cli.h"
#include "console.h"
#include "json.h"
#include "progress.h"
#include "summary.h"
#include "tally.h"

static void print_help(void) {
    puts("Usage: fatpatch add-arch [OPTION...] ARCH[,ARCH...] PATH...\n\n"
         "Compiles the PTX in each PATH for ARCH, and writes the machine code back. A file is\n"
         "replaced only after its patched copy has been verified.\n\n"
         "ARCH is sm_120, 12.0, a GPU such as rtx5090 or h100, or native (asks the driver).\n"
         "PATH is a library or an executable for Linux or Windows, a .fatbin, a wheel, a conda\n"
         "package, an installed environment, or a directory of any of them.\n\n"
         "Options:");
    arguments_print_options(stdout);
    puts("\nExamples:\n"
         "  fatpatch add-arch sm_120 libtensorflow_cc.so.2\n"
         "  fatpatch add-arch --dry-run rtx5090 xgboost.dll\n"
         "  fatpatch add-arch sm_120 tensorflow-2.7.0-cp37-cp37m-win_amd64.whl -o dist/\n"
         "  fatpatch add-arch sm_90,sm_120 channel/linux-64/*.conda -o patched/linux-64/\n"
         "  fatpatch add-arch native \"$CONDA_PREFIX\"\n\n"
         "Exit status: 0 every module is served; 1 some still need JIT or cannot run;\n"
         "2 an error, and that input is unchanged; 130 interrupted.");
}

static bool is_finding(const struct fatbin_file *file, size_t target, enum fail_on fail_on) {
    struct tally tally = tally_of(file, target);
    return file->sets_status && (fail_on == FAIL_ON_ANY          ? tally.served < file->module_count
                                 : fail_on == FAIL_ON_CANNOT_RUN ? tally.cannot_run > 0
                                                                 : false);
}

static enum exit_status status_of(const struct fatbin_report *report, enum fail_on fail_on) {
    if (report->status != FATBIN_OK)
        return report->status == FATBIN_ERROR_CANCELLED ? EXIT_INTERRUPTED : EXIT_ERROR;
    enum exit_status status = EXIT_DONE;
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        if (input->status != FATBIN_OK)
            return EXIT_ERROR;
        for (size_t j = 0; j < input->file_count * report->target_count; j++) {
            if (is_finding(input->files[j / report->target_count], j % report->target_count,
                           fail_on))
                status = EXIT_FINDING;
        }
    }
    return status;
}

static void print_errors(const struct fatbin_report *report) {
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        if (input->error)
            console_error("%s: %s", input->path, input->error);
        else if (report->status == FATBIN_ERROR_CANCELLED && input->action == FATBIN_UNCHANGED)
            console_error("%s: interrupted; run again to resume from the cache", input->path);
    }
    if (report->error && report->status != FATBIN_ERROR_CANCELLED)
        console_error("%s", report->error);
}

static enum exit_status present(const struct fatbin_report *report,
                                const struct arguments *arguments) {
    enum exit_status status = status_of(report, arguments->fail_on);
    if (!arguments->json) {
        summary_print(report, !arguments->options.output, arguments->verbosity);
    } else if (!json_print_report(report, "add-arch", arguments->options.flags & FATBIN_DRY_RUN,
                                  status)) {
        console_error("out of memory");
        status = EXIT_ERROR;
    }
    print_errors(report);
    return status;
}

static enum exit_status fail_early(enum fatbin_status status, const char *message,
                                   const struct arguments *arguments) {
    return present(&(struct fatbin_report){.status = status, .error = message}, arguments);
}

static enum exit_status run(struct arguments *arguments) {
    if (arguments->mistake[0])
        return fail_early(FATBIN_ERROR_USAGE, arguments->mistake, arguments);
    if (arguments->operands.count < 2)
        return fail_early(FATBIN_ERROR_USAGE,
                          "add-arch needs an architecture and a path, such as: fatpatch add-arch "
                          "sm_120 libtensorflow_cc.so.2",
                          arguments);
    struct progress progress = {.verbosity = arguments->verbosity};
    arguments->options.targets = arguments->operands.items[0];
    arguments->options.callbacks = progress_callbacks(&progress);
    struct fatbin_report *report =
        fatbin_add_arch(arguments->operands.items + 1, &arguments->options);
    progress_clear(&progress);
    enum exit_status status = report ? present(report, arguments)
                                     : fail_early(FATBIN_ERROR_SYSTEM, "out of memory", arguments);
    fatbin_report_free(report);
    return status;
}

enum exit_status command_add_arch(int argc, char **argv) {
    struct arguments arguments;
    arguments_parse(argc, argv, &arguments);
    enum exit_status status = EXIT_DONE;
    if (arguments.help)
        print_help();
    else if (arguments.version)
        printf("fatpatch %s\n", fatbin_version());
    else
        status = run(&arguments);
    arguments_free(&arguments);
    return status;
}
