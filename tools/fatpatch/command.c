/* Takes any command from its arguments to its exit status. */
#include "cli.h"
#include "console.h"

#include "progress.h"

#include <string.h>

static void print_usage(FILE *stream, const struct command *command) {
    fprintf(stream, "Usage: fatpatch %s [OPTION...] %s\n", command->name, command->usage);
}

static void print_help(const struct command *command) {
    print_usage(stdout, command);
    printf("\n%s\n\n", command->description);
    arguments_print_options(stdout, command);
    printf("\n%s\n", command->epilogue);
}

/* Each of a site's runs meets the same damage. */
static bool was_printed(const struct fatbin_report *report, size_t part,
                        const struct fatbin_input *input) {
    for (size_t i = 0; part && i < report->parts[0]->input_count; i++) {
        const struct fatbin_input *first = report->parts[0]->inputs[i];
        if (first->error && strcmp(first->path, input->path) == 0 &&
            strcmp(first->error, input->error) == 0)
            return true;
    }
    return false;
}

static void print_errors(const struct command *command, const struct fatbin_report *report) {
    bool interrupted = report->status == FATBIN_ERROR_CANCELLED;
    bool resumes = interrupted && (command == &add_arch_command || command == &fix_command) &&
                   report->input_count;
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        if (input->error)
            console_error("%s: %s", input->path, input->error);
        else if (resumes && (input->action == FATBIN_UNCHANGED || input->has_finding))
            console_error("%s: interrupted; run again to resume from the cache", input->path);
    }
    for (size_t part = 0; part < report->part_count; part++) {
        for (size_t i = 0; i < report->parts[part]->input_count; i++) {
            const struct fatbin_input *input = report->parts[part]->inputs[i];
            if (input->error && !was_printed(report, part, input))
                console_error("%s: %s", input->path, input->error);
        }
    }
    if (report->error && !resumes)
        console_error("%s", report->error);
}

/* A failed write shows when stdout is flushed. */
static int print_piece(const char *text, size_t size, void *stream) {
    fwrite(text, 1, size, stream);
    return 0;
}

static int present(const struct command *command, const struct fatbin_report *report,
                   const struct arguments *arguments) {
    /* main finds out whether standard output took it. */
    if (arguments->json)
        fatbin_report_write_json(report, print_piece, stdout);
    else
        command->print(report, arguments);
    print_errors(command, report);
    return report->exit_status;
}

static int call_and_present(const struct command *command, struct arguments *arguments) {
    if (!arguments->mistake[0] && arguments->operands.count < command->least_operands)
        snprintf(arguments->mistake, sizeof arguments->mistake, "%s needs %s", command->name,
                 command->operands_hint);
    if (command->has_default_path)
        arguments->options.flags |= FATBIN_DEFAULT_PATH;
    struct progress progress = {.verbosity = arguments->verbosity,
                                .is_json = arguments->json_progress};
    arguments->options.callbacks = progress_callbacks(&progress);
    struct fatbin_report *report = arguments->mistake[0] ? NULL : command->call(arguments);
    progress_clear(&progress);

    const char *cause = arguments->mistake[0] ? arguments->mistake : "out of memory";
    struct fatbin_report failure = {
        .status = arguments->mistake[0] ? FATBIN_ERROR_USAGE : FATBIN_ERROR_SYSTEM,
        .error = cause,
        .error_cause = cause,
        .command = command->name,
        .dry_run = arguments->options.flags & FATBIN_DRY_RUN,
        .exit_status = EXIT_ERROR,
    };
    int status = present(command, report ? report : &failure, arguments);
    if (arguments->mistake[0])
        print_usage(stderr, command);
    fatbin_report_free(report);
    return status;
}

int command_run(const struct command *command, int argc, char **argv) {
    struct arguments arguments;
    arguments_parse(command, argc, argv, &arguments);
    int status = EXIT_DONE;
    if (arguments.help)
        print_help(command);
    else if (arguments.version)
        printf("fatpatch %s\n", fatbin_version());
    else
        status = call_and_present(command, &arguments);
    arguments_free(&arguments);
    return status;
}
