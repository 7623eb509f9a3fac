#include "reasons.h"

#include "console.h"

#include <inttypes.h>

static void print_module(const struct fatbin_module *module, const char *detail, int verbosity) {
    fputs("      ", stdout);
    if (verbosity > 0)
        printf("at offset %#" PRIx64 "%s", module->offset, detail ? ": " : "");
    console_line("", detail ? detail : "");
}

static const char *state_of(enum fatbin_reason reason, size_t count, size_t cannot_run) {
    const struct fatbin_reason_info *info = fatbin_reason_info(reason);
    if (!info->remedy)
        return info->name;
    switch (reason) {
    case FATBIN_REASON_VARIANT:
    case FATBIN_REASON_LINKED_VARIANT:
    case FATBIN_REASON_LINKED_BY_PROGRAM:
        return "left (not needed)";
    case FATBIN_REASON_UNUSED:
        return "left (not used)";
    case FATBIN_REASON_PERHAPS_VARIANT:
        return "left (perhaps not needed)";
    case FATBIN_REASON_PERHAPS_UNSEEN:
        return "perhaps served";
    case FATBIN_REASON_UNKNOWN_ENTRY:
    case FATBIN_REASON_PERHAPS_RUNS:
    case FATBIN_REASON_PTX_MISSING:
        return "left";
    default:
        if (cannot_run == count)
            return "left (cannot run)";
        return cannot_run ? "left (JIT, or cannot run)" : "left (JIT)";
    }
}

static void print_reason(const struct fatbin_file *file, size_t target, enum fatbin_reason reason,
                         int verbosity) {
    size_t count = 0;
    size_t cannot_run = 0;
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        count += verdict->reason == reason;
        cannot_run += verdict->reason == reason && verdict->result == FATBIN_CANNOT_RUN;
    }
    if (!count)
        return;
    const struct fatbin_reason_info *info = fatbin_reason_info(reason);
    const char *state = state_of(reason, count, cannot_run);
    printf("    %s %s: %s\n", figure_count(count).text, state, info->explanation);
    /* One example is enough, unless all were asked for. */
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        if (verdict->reason != reason || (!verdict->detail && verbosity <= 0))
            continue;
        print_module(file->modules[i], verdict->detail, verbosity);
        if (verbosity <= 0)
            break;
    }
    if (info->remedy)
        console_paragraph("      ", info->remedy);
}

static void print_empty_kernels(const struct fatbin_file *file, size_t target, int verbosity) {
    size_t count = file->totals[target]->empty_kernels;
    if (!count)
        return;
    printf("    %s kernel%s will do nothing on this GPU: in the PTX that serves it, %s empty\n",
           figure_count(count).text, plural(count),
           count == 1 ? "its body is" : "their bodies are");
    console_paragraph(
        "      ",
        verbosity > 0
            ? "Such a kernel's source is guarded for other GPUs. The driver's JIT gives the same."
            : "Such a kernel's source is guarded for other GPUs. The driver's JIT gives the same. "
              "-v names them.");
    for (size_t i = 0; verbosity > 0 && i < file->module_count; i++) {
        const struct fatbin_verdict *verdict = file->modules[i]->verdicts[target];
        for (size_t j = 0; j < verdict->empty_kernel_count; j++)
            console_line("      ", verdict->empty_kernels[j]);
    }
}

void reasons_print(const struct fatbin_file *file, size_t target, int verbosity) {
    for (enum fatbin_reason reason = 0; fatbin_reason_info(reason); reason++) {
        if (reason != FATBIN_REASON_HAS_SASS && reason != FATBIN_REASON_HAS_PTX &&
            (reason != FATBIN_REASON_UNUSED || verbosity > 0))
            print_reason(file, target, reason, verbosity);
    }
    print_empty_kernels(file, target, verbosity);
}

struct tally {
    size_t count;
    size_t cannot_run;
    const char *detail;
};

static void count_in_file(const struct fatbin_file *file, size_t target_count,
                          enum fatbin_reason reason, struct tally *tally) {
    for (size_t i = 0; i < file->module_count; i++) {
        const struct fatbin_verdict *found = NULL;
        for (size_t j = 0; j < target_count; j++)
            found = file->modules[i]->verdicts[j]->reason == reason ? file->modules[i]->verdicts[j]
                                                                    : found;
        if (!found)
            continue;
        tally->count++;
        tally->cannot_run += found->result == FATBIN_CANNOT_RUN;
        tally->detail = tally->detail ? tally->detail : found->detail;
    }
}

static bool is_worth_a_line(enum fatbin_reason reason) {
    return reason != FATBIN_REASON_HAS_SASS && reason != FATBIN_REASON_HAS_PTX &&
           reason != FATBIN_REASON_UNUSED && reason != FATBIN_REASON_VARIANT &&
           reason != FATBIN_REASON_EMPTY;
}

size_t reasons_print_once(const struct fatbin_report *report, const struct fatbin_input *input,
                          size_t lines, bool prints) {
    size_t used = 0;
    for (enum fatbin_reason reason = 0; fatbin_reason_info(reason); reason++) {
        const struct fatbin_reason_info *info = fatbin_reason_info(reason);
        struct tally tally = {0};
        for (size_t i = 0; is_worth_a_line(reason) && i < input->file_count; i++) {
            if (input->files[i]->sets_status && input->files[i]->action != FATBIN_EXCLUDED)
                count_in_file(input->files[i], report->target_count, reason, &tally);
        }
        size_t more = 1U + (tally.detail != NULL) +
                      (info->remedy ? console_measure("    ", info->remedy) : 0);
        if (!tally.count || used + more > lines)
            continue;
        used += more;
        if (!prints)
            continue;
        printf("  %s %s: %s\n", figure_count(tally.count).text,
               state_of(reason, tally.count, tally.cannot_run), info->explanation);
        if (tally.detail)
            console_line("    ", tally.detail);
        if (info->remedy)
            console_paragraph("    ", info->remedy);
    }
    return used;
}
