#include "inputs.h"

#include "steps.h"

#include <string.h>

bool file_has_any_left(const struct fatbin_report *report, const struct fatbin_file *file) {
    for (size_t i = 0; i < report->target_count; i++) {
        if (file->totals[i]->left)
            return true;
    }
    return false;
}

bool file_has_empty_kernels(const struct fatbin_report *report, const struct fatbin_file *file) {
    for (size_t i = 0; i < report->target_count; i++) {
        if (file->totals[i]->empty_kernels)
            return true;
    }
    return false;
}

static bool has_kind(const struct fatbin_input *input, const char *kind) {
    return input->kind && strcmp(input->kind, kind) == 0;
}

bool input_is_collection(const struct fatbin_input *input) {
    /* A single file's loose code is reported as further files. */
    return (input->kind && !has_kind(input, "file")) || input->file_count > 1;
}

bool input_is_package(const struct fatbin_input *input) {
    return has_kind(input, "wheel") || has_kind(input, "conda");
}

bool input_is_installed(const struct fatbin_input *input) {
    return has_kind(input, "environment") || has_kind(input, "image") ||
           has_kind(input, "squashfs") || has_kind(input, "sif");
}

bool input_is_store(const struct fatbin_input *input) {
    return has_kind(input, "store");
}

static bool holds_inputs(const struct fatbin_report *report, const struct fatbin_input *input) {
    for (size_t i = 0; i < report->input_count; i++) {
        if (report->inputs[i]->parent && strcmp(report->inputs[i]->parent, input->path) == 0)
            return true;
    }
    return false;
}

bool input_is_shown(const struct fatbin_report *report, const struct fatbin_input *input) {
    /* After a failure, only what was written is certain. */
    for (size_t i = 0; i < input->file_count; i++) {
        if (input->files[i]->action == FATBIN_WRITTEN || input->files[i]->action == FATBIN_STORED)
            return true;
    }
    if (report->status != FATBIN_OK || input->status != FATBIN_OK)
        return false;
    if (input->file_count || input->note_count || input->finding_count)
        return true;
    return !has_kind(input, "directory") || !holds_inputs(report, input);
}

void input_print_file_name(const struct fatbin_file *file) {
    fputs(" ", stdout);
    console_text(stdout, file->path);
    fputs(strcmp(file->format, "ptx") == 0     ? ", as PTX text"
          : strcmp(file->format, "cubin") == 0 ? ", as cubins"
                                               : "",
          stdout);
    puts(file->action == FATBIN_SKIPPED    ? " (skipped)"
         : file->action != FATBIN_EXCLUDED ? ""
         : file->nvidia                    ? " (NVIDIA's; left alone)"
                                           : " (excluded)");
}

size_t input_print_notes(const struct fatbin_input *input, size_t lines) {
    size_t count = input->note_count <= lines ? input->note_count : lines - 1;
    for (size_t i = 0; i < count; i++)
        console_line(" note: ", input->notes[i]);
    if (count < input->note_count)
        printf(" and %zu more notes, which -v shows\n", input->note_count - count);
    return count + (count < input->note_count);
}

void input_print_steps(const struct fatbin_input *input) {
    for (size_t i = 0; i < input->step_count; i++) {
        printf(" next, %s:\n", input->steps[i]->purpose);
        step_print(input->steps[i], "  ", false);
    }
}

size_t input_measure_steps(const struct fatbin_input *input) {
    size_t lines = 0;
    for (size_t i = 0; i < input->step_count; i++)
        lines += 1 + step_measure(input->steps[i]);
    return lines;
}

void input_print_notes_and_steps(const struct fatbin_input *input) {
    input_print_notes(input, SIZE_MAX);
    input_print_steps(input);
}

size_t input_count_faults(const struct fatbin_input *input) {
    size_t count = 0;
    for (size_t i = 0; i < input->finding_count; i++)
        count += input->findings[i]->is_fault;
    return count;
}

const char *input_fixer(const struct fatbin_input *input) {
    for (size_t i = 0; i < input->note_count; i++) {
        if (strcmp(input->notes[i], NOTE_IN_MIRROR) == 0)
            return "mirror";
    }
    return "add-arch";
}
