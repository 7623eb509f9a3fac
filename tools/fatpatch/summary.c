#include "summary.h"

#include "console.h"
#include "inputs.h"
#include "packages.h"
#include "reasons.h"

#include <inttypes.h>

/* Of a screen, this much is kept for the estimate and the remarks. */
enum {
    CLOSING_LINES = 8
};

static void print_target(const struct fatbin_file *file, size_t target, const char *name,
                         int verbosity) {
    const struct fatbin_totals *totals = file->totals[target];
    bool planned = file->action == FATBIN_WOULD_WRITE;
    printf("  %s: %s of %s module%s %s", name, figure_count(totals->served).text,
           figure_count(file->module_count).text, plural(file->module_count),
           planned ? "would be served" : "served");
    if (file->action == FATBIN_WRITTEN || file->action == FATBIN_STORED)
        printf(" (%s compiled, %s cached, %s already served)", figure_count(totals->compiled).text,
               figure_count(totals->cached).text, figure_count(totals->already_served).text);
    else if (planned)
        printf(" (%s to compile, %s already served)", figure_count(totals->will_compile).text,
               figure_count(totals->already_served).text);
    if (totals->in_sidecar)
        printf("; %s from the sidecar store", figure_count(totals->in_sidecar).text);
    if (totals->unused)
        printf("; %s not used", figure_count(totals->unused).text);
    if (file->action == FATBIN_EXCLUDED && totals->cannot_run)
        printf("; %s with no code for this GPU", figure_count(totals->cannot_run).text);
    if (totals->jit_ptx_size)
        printf("; %s of PTX left to JIT", figure_size(totals->jit_ptx_size).text);
    putchar('\n');
    if (file->action != FATBIN_EXCLUDED)
        reasons_print(file, target, verbosity);
}

static void print_file(const struct fatbin_report *report, const struct fatbin_file *file,
                       int verbosity) {
    for (size_t i = 0; i < report->target_count && file->module_count; i++)
        print_target(file, i, report->targets[i], verbosity);
    if (file->action == FATBIN_WRITTEN)
        printf("  size: %s -> %s (%+.1f%%)\n", figure_size(file->size_before).text,
               figure_size(file->size_after).text,
               100 * ((double)file->size_after / (double)file->size_before - 1));
    if (file_gains(file) && file->oldest_driver)
        printf("  driver: %" PRIu32 " or later\n", file->oldest_driver);
}

static const char *describe_unchanged(const struct fatbin_input *input, bool modules_left) {
    size_t modules = 0;
    bool all_excluded = true;
    for (size_t i = 0; i < input->file_count; i++) {
        modules += input->files[i]->module_count;
        all_excluded &= input->files[i]->action == FATBIN_EXCLUDED;
    }
    return input->incomplete ? NOT_ALL_EXAMINED "; unchanged"
           : !modules        ? "no GPU code; unchanged"
           : all_excluded    ? "excluded; unchanged"
           : modules_left    ? "nothing could be added; unchanged"
                             : "nothing to add; unchanged";
}

static const char *describe_action(const struct fatbin_input *input, bool modules_left) {
    switch (input->action) {
    case FATBIN_WRITTEN:
        return modules_left ? "partly patched" : "patched";
    case FATBIN_WOULD_WRITE:
        return "would be written";
    case FATBIN_STORED:
        return modules_left ? "unchanged, and partly served by its sidecar store"
                            : "unchanged, and served by its sidecar store";
    case FATBIN_COPIED:
        return "copied unchanged";
    case FATBIN_WITHHELD:
        return "not written, because of --strict";
    case FATBIN_FAILED:
        return "stopped by an error, after these were patched";
    case FATBIN_SKIPPED:
        return "skipped, since its output has all that can be added";
    case FATBIN_EXCLUDED:
        return "excluded; unchanged";
    case FATBIN_DUPLICATE:
        return "the same file as an earlier input";
    default:
        return describe_unchanged(input, modules_left);
    }
}

/* An environment has many files that need nothing, which would bury the others. */
static void print_files(const struct fatbin_report *report, const struct fatbin_input *input,
                        int verbosity) {
    bool is_collection = input_is_collection(input);
    size_t unremarkable = 0;
    for (size_t i = 0; i < input->file_count; i++) {
        const struct fatbin_file *file = input->files[i];

        if (is_collection && verbosity <= 0 && !file_gains(file) &&
            !file_has_any_left(report, file)) {
            unremarkable++;
            continue;
        }
        if (is_collection)
            input_print_file_name(file);
        print_file(report, file, verbosity);
    }
    if (unremarkable)
        printf(" %zu file%s with GPU code needed nothing\n", unremarkable, plural(unremarkable));
}

static size_t print_driver(const struct fatbin_input *input) {
    uint32_t driver = 0;
    for (size_t i = 0; i < input->file_count; i++) {
        if (file_gains(input->files[i]) && input->files[i]->oldest_driver > driver)
            driver = input->files[i]->oldest_driver;
    }
    if (driver)
        printf("  driver: %" PRIu32 " or later\n", driver);
    return driver != 0;
}

/* Gives the number of lines that are left of the screen. */
static size_t print_briefly(const struct fatbin_report *report, const struct fatbin_input *input) {
    size_t notes = input->note_count < BRIEF_NOTES ? input->note_count : BRIEF_NOTES;
    size_t used = 1U + (input->sidecar != NULL) + notes + input_measure_steps(input);
    size_t wanted = used + 1 + CLOSING_LINES + 2;
    used += packages_print(report, input, 2 + (wanted < SCREEN_LINES ? SCREEN_LINES - wanted : 0));
    used += print_driver(input);
    input_print_notes(input, BRIEF_NOTES);
    input_print_steps(input);
    return used < SCREEN_LINES ? SCREEN_LINES - used : 0;
}

/* Gives the number of lines that may follow. */
static size_t print_input(const struct fatbin_report *report, const struct fatbin_input *input,
                          bool in_place, int verbosity) {
    bool modules_left = input->has_finding;
    if (verbosity < 0 && !modules_left)
        return SIZE_MAX;
    console_heading(input->path, modules_left ? COLOUR_YELLOW : COLOUR_GREEN,
                    describe_action(input, modules_left));
    if (input->output && (!in_place || input_is_package(input))) {
        fputs(" -> ", stdout);
        console_text(stdout, input->output);
    }
    putchar('\n');
    if (input->sidecar)
        console_line(" store: ", input->sidecar);
    if (verbosity <= 0 && input_is_installed(input))
        return print_briefly(report, input);
    print_files(report, input, verbosity);
    input_print_notes_and_steps(input);
    return SIZE_MAX;
}

static void print_estimate(const struct fatbin_estimate *estimate) {
    if (estimate && estimate->jobs)
        printf("\nThat is %s run%s of ptxas, of which %s are cached. It would take roughly %s here "
               "(%s of CPU time), and %s more of disk.\n",
               figure_count(estimate->jobs).text, plural(estimate->jobs),
               figure_count(estimate->cached).text, figure_rough_duration(estimate->seconds).text,
               figure_rough_duration(estimate->cpu_seconds).text,
               figure_size(estimate->disk_size).text);
}

void summary_print_remarks(const struct fatbin_report *report, size_t lines) {
    size_t used = 1;
    for (size_t i = 0; i < report->remark_count; i++) {
        const struct fatbin_finding *remark = report->remarks[i];
        size_t more = console_measure("", remark->summary);
        size_t for_remedy = remark->remedy ? console_measure("  ", remark->remedy) : 0;
        if (used + more > lines)
            continue;
        if (used == 1)
            putchar('\n');
        console_paragraph("", remark->summary);
        used += more;
        if (!for_remedy || used + for_remedy > lines)
            continue;
        console_paragraph("  ", remark->remedy);
        used += for_remedy;
    }
}

void summary_print(const struct fatbin_report *report, bool in_place, int verbosity) {
    const struct fatbin_report *const *runs = report->part_count ? report->parts : &report;
    size_t count = report->part_count ? report->part_count : 1;
    size_t lines = SIZE_MAX;
    for (size_t run = 0; run < count; run++) {
        for (size_t i = 0; i < runs[run]->input_count; i++) {
            const struct fatbin_input *input = runs[run]->inputs[i];
            if (input_is_shown(runs[run], input) && !input_is_store(input))
                lines = print_input(runs[run], input, in_place, verbosity);
        }
    }
    if (verbosity < 0 || report->status != FATBIN_OK)
        return;
    print_estimate(report->estimate);
    summary_print_remarks(report, report->estimate && lines >= 2 ? lines - 2 : lines);
}
