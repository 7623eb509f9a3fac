/* Shows the plan, asks, and carries it out. */
#include "cli.h"
#include "console.h"
#include "findings.h"
#include "inputs.h"
#include "packages.h"
#include "platform.h"
#include "recording.h"
#include "summary.h"

#include <ctype.h>
#include <string.h>

enum {
    TROUBLE_LINES = 8,
    PACKAGE_LINES = 8,
    REMARK_LINES = 4,
};

static size_t less(size_t lines, size_t used) {
    return used < lines ? lines - used : 1;
}

/* Faults come first among the findings. Notes are the doctor's to tell. */
static void print_left(const struct fatbin_input *input, const char *heading, size_t lines,
                       int verbosity) {
    size_t count = verbosity > 0 ? input->finding_count : input_count_faults(input);
    if (!count)
        return;
    puts(heading);
    for (size_t i = 0; verbosity > 0 && i < count; i++)
        finding_print(input->findings[i], verbosity);
    if (verbosity <= 0)
        findings_print_within(input->findings, count, less(lines, 1));
}

static size_t print_measures(const struct fatbin_report *report) {
    const struct fatbin_fix *fix = report->fix;
    size_t used = 1;
    puts(fix->is_done ? "Done:" : "The plan, which 'fatpatch restore' undoes:");
    for (size_t i = 0; i < fix->measure_count; i++) {
        console_paragraph("  - ", fix->measures[i]->text);
        used += console_measure("  - ", fix->measures[i]->text);
    }
    const struct fatbin_estimate *estimate = report->estimate;
    if (fix->is_done || !estimate)
        return used;
    printf("  %s roughly %s on this machine, and %s of disk.\n",
           fix->record ? "Beside that run, it takes at most" : "That takes",
           figure_rough_duration(estimate->seconds).text, figure_size(estimate->disk_size).text);
    return used + 1;
}

static void print_plan(const struct fatbin_report *report, int verbosity) {
    const struct fatbin_fix *fix = report->fix;
    const struct fatbin_input *input = report->inputs[0];
    size_t faults = input_count_faults(input);
    char verdict[96];
    snprintf(verdict, sizeof verdict, "fix can cure %zu of %zu findings", fix->cured_count,
             fix->cured_count + faults);
    console_heading(input->path, faults || fix->measure_count ? COLOUR_YELLOW : COLOUR_GREEN,
                    fix->cured_count || faults ? verdict
                    : input->incomplete        ? NOT_ALL_EXAMINED
                                               : "no fault found");
    putchar('\n');
    /* Two lines are kept for the questions. */
    size_t used = 3 + input_print_notes(input, verbosity > 0 ? SIZE_MAX : 2);
    used += findings_print_sentences(fix->cured, fix->cured_count,
                                     verbosity > 0 ? SIZE_MAX : TROUBLE_LINES);
    used += fix->measure_count ? print_measures(report) : 0;
    print_left(input, "What that leaves:", less(SCREEN_LINES, used), verbosity);
}

static void note_cured(const struct fatbin_report *report, struct arguments *arguments) {
    for (size_t i = 0; report && !report->error && i < report->fix->cured_count; i++) {
        size_t used = strlen(arguments->cured);
        const char *name = report->fix->cured[i]->name;
        snprintf(arguments->cured + used, sizeof arguments->cured - used, "%s%s", used ? ", " : "",
                 name);
    }
}

static bool has_measure(const struct fatbin_fix *fix, const char *kind) {
    for (size_t i = 0; i < fix->measure_count; i++) {
        if (strcmp(fix->measures[i]->kind, kind) == 0)
            return true;
    }
    return false;
}

static void print_result(const struct fatbin_report *report, const char *cured, int verbosity) {
    const struct fatbin_input *input = report->inputs[0];
    console_heading(input->path, report->exit_status ? COLOUR_YELLOW : COLOUR_GREEN,
                    report->exit_status ? "partly fixed" : "fixed");
    putchar('\n');
    size_t used = 2 + REMARK_LINES;
    if (*cured) {
        console_paragraph("Cured: ", cured);
        used += console_measure("Cured: ", cured);
    }
    used += input_print_notes(input, verbosity > 0 ? SIZE_MAX : 2);
    for (size_t i = 0; i < report->part_count; i++) {
        if (report->parts[i]->inputs[0]->status == FATBIN_OK)
            used += packages_print(report->parts[i], report->parts[i]->inputs[0], PACKAGE_LINES);
    }
    if (has_measure(report->fix, "set"))
        puts("Activate the environment again, so that its new settings take effect.");
    print_left(input, "Left:", less(SCREEN_LINES, used), verbosity);
    summary_print_remarks(report, verbosity > 0 ? SIZE_MAX : REMARK_LINES);
}

static bool ask(const char *question, bool by_default) {
    char line[64] = "";
    printf("%s [%s] ", question, by_default ? "Y/n" : "y/N");
    fflush(stdout);
    if (!platform_read_line(line, sizeof line))
        return false;
    int first = tolower((unsigned char)line[strspn(line, " \t\r\n")]);
    return first ? first == 'y' : by_default;
}

static bool ask_for_nvidia(const struct fatbin_fix *fix) {
    char question[256];
    snprintf(question, sizeof question,
             "Compile NVIDIA's libraries too, into a store (%s %s more)? Check that your licence "
             "allows it.",
             fix->record ? "at most" : "roughly", figure_rough_duration(fix->nvidia_seconds).text);
    return ask(question, false);
}

/* Whether the plan is to be carried out. It may add NVIDIA's libraries to the options. */
static bool get_consent(const struct fatbin_fix *fix, struct arguments *arguments) {
    uint64_t *flags = &arguments->options.flags;
    if (*flags & FATBIN_DRY_RUN)
        return false;
    if (*flags & FATBIN_CONFIRMED || arguments->json || !platform_can_ask())
        return *flags & FATBIN_CONFIRMED && fix->measure_count;
    if (fix->measure_count && !ask("Go ahead?", true))
        return false;
    if (fix->nvidia_modules && ask_for_nvidia(fix))
        *flags |= FATBIN_INCLUDE_NVIDIA;
    return !platform_interrupted() && (fix->measure_count || *flags & FATBIN_INCLUDE_NVIDIA);
}

/* Takes the report over, which has made the settings. */
static struct fatbin_report *record_and_compile(struct fatbin_report *prepared,
                                                const char *const *paths,
                                                const char *const *command,
                                                struct arguments *arguments) {
    const char *const used[] = {prepared->fix->record, NULL};
    int ending = 0;
    arguments->options.record = prepared->fix->record;
    struct fatbin_report *report =
        recording_run(arguments, command, prepared->fix->variables, &ending);
    if (report && !report->error) {
        if (ending)
            console_warning("the command failed, so it may not have used all that it needs");
        arguments->options.used = used;
        fatbin_report_free(report);
        report = fatbin_fix(paths, false, &arguments->options);
        note_cured(report, arguments);
    }
    arguments->options.record = NULL;
    arguments->options.used = NULL;
    fatbin_report_free(prepared);
    return report;
}

/* Planning reads all that the work will read again, so it is left
 * out where nobody would see it. */
static bool agree_on_plan(const char *const *paths, bool will_record, struct arguments *arguments,
                          struct fatbin_report **plan) {
    struct fatbin_options planning = arguments->options;
    bool is_confirmed = planning.flags & FATBIN_CONFIRMED;
    bool is_shown = !arguments->json && (arguments->verbosity >= 0 || !is_confirmed);
    if (is_confirmed && !is_shown && !(planning.flags & FATBIN_DRY_RUN))
        return true;
    planning.flags &= ~(uint64_t)FATBIN_CONFIRMED;
    *plan = fatbin_fix(paths, will_record, &planning);
    if (!*plan || (*plan)->error)
        return false;
    if (is_shown)
        print_plan(*plan, arguments->verbosity);
    fflush(stdout);
    return get_consent((*plan)->fix, arguments);
}

static struct fatbin_report *call(struct arguments *arguments) {
    const char *const *operands = arguments->operands.items;
    const char *const *command = operands + arguments->before_dashes;
    size_t count = arguments->before_dashes;
    const char *const paths[] = {count ? operands[0] : NULL, count > 1 ? operands[1] : NULL, NULL};
    struct fatbin_report *plan = NULL;
    if (!agree_on_plan(paths, *command != NULL, arguments, &plan))
        return plan;
    fatbin_report_free(plan);
    arguments->options.flags |= FATBIN_CONFIRMED;
    struct fatbin_report *report = fatbin_fix(paths, *command != NULL, &arguments->options);
    note_cured(report, arguments);
    if (!*command || !report || report->error)
        return report;
    if (!arguments->json && arguments->verbosity >= 0 && has_measure(report->fix, "set"))
        puts("The settings are made. Activate the environment again for them to take effect.");
    fflush(stdout);
    return record_and_compile(report, paths, command, arguments);
}

/* A plan has been shown by now. */
static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    const struct fatbin_fix *fix = report->fix;
    if (!fix || report->error)
        return;
    if (fix->is_done && (arguments->verbosity >= 0 || report->exit_status)) {
        putchar('\n');
        print_result(report, arguments->cured, arguments->verbosity);
    }
    if (!fix->is_done && fix->measure_count)
        printf("Nothing was changed. --yes carries the plan out%s.\n",
               fix->nvidia_modules ? ", and --include-nvidia adds NVIDIA's libraries" : "");
}

const struct command fix_command = {
    .name = "fix",
    .bit = FOR_FIX,
    .purpose = "make an environment start fast on your GPU",
    .usage = "[ENV] [-- COMMAND...]",
    .description =
        "Says what stands between an environment and a GPU, and what fatpatch can do about it. "
        "Then\n"
        "it asks, and does that: it sets variables in the environment's own hooks, gives it a fit\n"
        "ptxas, and compiles its PTX. It changes no package's version. 'fatpatch restore' undoes "
        "it.\n\n"
        "The defaults are the active or the project's environment, and this machine's GPUs and "
        "driver.\n"
        "Given a COMMAND, it runs that once, and compiles only what that used.",
    .epilogue =
        "Examples:\n"
        "  fatpatch fix\n"
        "  fatpatch fix -- python track.py video.mp4\n"
        "  fatpatch fix --arch rtx5090 --driver 580 --yes /opt/envs/tracker\n\n"
        "Exit status: 0 no fault is left; 1 one is, or only the plan was shown; 2 an error;\n"
        "130 interrupted.",
    .has_default_path = true,
    .call = call,
    .print = print,
};
