#include "cli.h"
#include "console.h"
#include "findings.h"
#include "inputs.h"
#include "matrix.h"
#include "packages.h"
#include "reasons.h"
#include "table.h"

#include <string.h>
#include <unistd.h>

/* One operand alone may be the path or the GPUs. */
static bool is_path(const char *word) {
    return strpbrk(word, "/\\") || access(word, F_OK) == 0;
}

static struct fatbin_report *call(struct arguments *arguments) {
    struct fatbin_options *options = &arguments->options;
    const char *const *paths = arguments->operands.items;
    if (options->flags & FATBIN_TABULATE && arguments->json) {
        snprintf(arguments->mistake, sizeof arguments->mistake, "give either --csv or --json");
        return NULL;
    }
    if (options->baseline || options->write_baseline)
        return fatbin_check(paths, options);
    if (arguments->operands.count != 1 || !is_path(*paths))
        paths = arguments_take_gpus(arguments);
    if (!options->site && !options->targets)
        options->targets = "native";
    return fatbin_check(paths, options);
}

static size_t count_ptx_too_new(const struct fatbin_file *file, size_t target) {
    size_t count = 0;
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        count += verdict->reason == FATBIN_REASON_HAS_PTX && verdict->before == FATBIN_CANNOT_RUN;
    }
    return count;
}

static void print_target(const struct fatbin_file *file, size_t target, const char *name,
                         const char *fixer, int verbosity) {
    const struct fatbin_totals *totals = file->totals[target];
    size_t too_new = count_ptx_too_new(file, target);
    printf("  %s: of %s module%s, %s native", name, figure_count(file->module_count).text,
           plural(file->module_count), figure_count(totals->served).text);
    if (totals->in_sidecar)
        printf(" (%s from the sidecar store)", figure_count(totals->in_sidecar).text);
    if (totals->unused)
        printf("; %s not used", figure_count(totals->unused).text);
    if (totals->cannot_run)
        printf("; %s cannot run", figure_count(totals->cannot_run).text);
    if (totals->needs_jit)
        printf("; %s JIT (%s of PTX, roughly %s)", figure_count(totals->needs_jit).text,
               figure_size(totals->jit_ptx_size).text,
               figure_rough_duration(totals->jit_seconds).text);
    putchar('\n');
    if (too_new)
        printf("    %s with PTX that is newer than the driver\n", figure_count(too_new).text);
    if (file->action != FATBIN_EXCLUDED || file->sets_status || verbosity > 0)
        reasons_print(file, target, verbosity);
    if (totals->fixable && totals->fixable == totals->left)
        printf("    %s would fix this\n", fixer);
    else if (totals->fixable)
        printf("    %s would fix %s of these\n", fixer, figure_count(totals->fixable).text);
    else if (totals->left && file->sets_status)
        printf("    %s %s\n", fixer,
               file->action == FATBIN_EXCLUDED
                   ? "leaves NVIDIA's libraries alone without --include-nvidia"
                   : "would not fix this");
}

/* The worst on any target. */
static enum fatbin_grade grade_of(const struct fatbin_report *report,
                                  const struct fatbin_input *input) {
    enum fatbin_grade worst = FATBIN_GRADE_NO_CODE;
    for (size_t i = 0; i < report->target_count; i++) {
        if (input->totals[i]->grade > worst)
            worst = input->totals[i]->grade;
    }
    return grade_with_doubt(worst, input->incomplete);
}

static const char *describe(const struct fatbin_report *report, const struct fatbin_input *input,
                            enum fatbin_grade grade) {
    bool has_unused = false;
    for (size_t i = 0; i < report->target_count; i++)
        has_unused |= input->totals[i]->unused > 0;
    bool has_excluded = input->action == FATBIN_EXCLUDED;
    bool has_text = false;
    for (size_t i = 0; i < input->file_count; i++) {
        const struct fatbin_file *file = input->files[i];
        has_excluded |= !file->sets_status && (file->action == FATBIN_EXCLUDED || file->nvidia);
        has_text |= !file->sets_status && strcmp(file->format, "ptx") == 0;
    }
    if (input->action == FATBIN_DUPLICATE)
        return "the same file as an earlier input";
    if (grade == FATBIN_GRADE_NO_CODE && has_excluded)
        return "only excluded files, or NVIDIA's, which do not set the status";
    if (grade == FATBIN_GRADE_NO_CODE && input->file_count)
        return "no GPU code that a program loads";
    if (grade == FATBIN_GRADE_NATIVE && has_unused)
        return "runs natively, as far as it is used";
    if (grade == FATBIN_GRADE_NATIVE && has_excluded)
        return "runs natively, leaving aside excluded files and NVIDIA's";
    if (grade == FATBIN_GRADE_NATIVE && has_text)
        return "runs natively, but for a little PTX text";
    return grade_words[grade].phrase;
}

/* NULL unless the gate has more to say than the verdicts. */
static const char *describe_gate(const struct fatbin_input *input,
                                 const struct fatbin_options *options) {
    static const char *const phrases[][2] = {
        {"no-gpu-code", "no GPU code"},
        {"not-exactly", "not the architectures of the list"},
        {"worse-than-baseline", "worse than the baseline"},
        {"missing-package", "has packages that were not checked"},
        {"not-in-baseline", "not in the baseline"},
    };
    for (size_t i = 0; i < input->finding_count; i++) {
        for (size_t j = 0; j < COUNT_OF(phrases); j++) {
            if (strcmp(input->findings[i]->name, phrases[j][0]) == 0)
                return phrases[j][1];
        }
    }
    if (input->action != FATBIN_UNCHANGED || input->incomplete || !input->file_count)
        return NULL;
    if (options->baseline)
        return "no worse than the baseline";
    return options->write_baseline ? "has GPU code" : NULL;
}

static void print_in_full(const struct fatbin_report *report, const struct fatbin_input *input,
                          int verbosity) {
    for (size_t i = 0; i < input->file_count; i++) {
        const struct fatbin_file *file = input->files[i];
        bool is_brief = verbosity <= 0 && (input_is_collection(input) || report->target_count > 1);
        if (!file->module_count ||
            (is_brief && !file_has_any_left(report, file) && !file_has_empty_kernels(report, file)))
            continue;
        if (input_is_collection(input))
            input_print_file_name(file);
        for (size_t target = 0; target < report->target_count; target++) {
            if (!is_brief || file->totals[target]->left || file->totals[target]->empty_kernels)
                print_target(file, target, report->targets[target], input_fixer(input), verbosity);
        }
    }
    for (size_t i = 0; i < input->finding_count; i++)
        finding_print(input->findings[i], verbosity);
    input_print_notes_and_steps(input);
}

static void print_briefly(const struct fatbin_report *report, const struct fatbin_input *input) {
    size_t notes = input->note_count < BRIEF_NOTES ? input->note_count : BRIEF_NOTES;
    size_t left = SCREEN_LINES - 1 - notes - input_measure_steps(input);
    left -= packages_print(report, input, input->finding_count ? left / 2 : left);
    findings_print_within(input->findings, input->finding_count, left);
    input_print_notes(input, BRIEF_NOTES);
    input_print_steps(input);
}

static void print_input(const struct fatbin_report *report, const struct fatbin_input *input,
                        const struct arguments *arguments) {
    enum fatbin_grade grade = grade_of(report, input);
    const char *gate = describe_gate(input, &arguments->options);
    int verbosity = arguments->verbosity;
    if (verbosity < 0 && !input->has_finding && !input->finding_count)
        return;
    if (gate)
        console_heading(input->path, input->has_finding ? COLOUR_RED : COLOUR_GREEN, gate);
    else
        console_heading(input->path, grade_colour(grade), describe(report, input, grade));
    putchar('\n');
    if (verbosity <= 0 && input_is_installed(input))
        print_briefly(report, input);
    else
        print_in_full(report, input, verbosity);
}

/* Beside a table, only what that cannot show. */
static void print_run(const struct fatbin_report *report, const struct arguments *arguments,
                      bool is_brief) {
    /* The lines of an environment's packages say the same. */
    bool has_packages = arguments->verbosity == 0 && report->input_count == 1 &&
                        input_is_installed(report->inputs[0]);
    if (!is_brief && !has_packages && report->status == FATBIN_OK && report->target_count > 1 &&
        arguments->verbosity >= 0)
        matrix_print(report);
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        if (input_is_shown(report, input) &&
            (!is_brief || input->incomplete || input->finding_count))
            print_input(report, input, arguments);
    }
}

static void print(const struct fatbin_report *report, const struct arguments *arguments) {
    if (arguments->options.flags & FATBIN_TABULATE) {
        if (report->table)
            table_print_csv(report->table);
        return;
    }
    bool is_brief = report->table && arguments->verbosity == 0;
    for (size_t i = 0; i <= report->part_count; i++)
        print_run(i ? report->parts[i - 1] : report, arguments, is_brief);
    if (report->table && arguments->verbosity >= 0)
        table_print(report->table);
}

const struct command check_command = {
    .name = "check",
    .bit = FOR_CHECK,
    .purpose = "say what will happen on a GPU, and whether add-arch would fix it",
    .usage = "[ARCH[,ARCH...]] [PATH...]",
    .description =
        "Says whether each file runs natively on ARCH, needs JIT, or cannot run. It needs no GPU "
        "and\n"
        "no ptxas, and changes no input. With --driver it adds what that driver cannot load.\n\n"
        "The defaults are this machine's GPUs, and the active or the project's environment.\n"
        "--arch, --site or --exactly takes the place of ARCH. With a baseline, ARCH may be left "
        "out.\n"
        "Several environments are shown as one table.",
    .epilogue = "Examples:\n"
                "  fatpatch check rtx5090 " ACTIVE_ENVIRONMENT "\n"
                "  fatpatch check sm_80,sm_90,sm_120 --driver 535 dist/*.whl\n"
                "  fatpatch check --exactly \"8.0;9.0+PTX\" --baseline gpu-baseline.txt dist/\n"
                "  fatpatch check sm_90,sm_120 channel/ --html report.html\n\n"
                "Exit status: 0 all runs natively, or nothing is worse than the baseline; 1 "
                "something needs\n"
                "JIT, cannot run, was not examined, or fails --exactly or --baseline; 2 an error.",
    .has_default_path = true,
    .call = call,
    .print = print,
};
