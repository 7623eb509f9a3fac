#include "matrix.h"

#include "console.h"
#include "inputs.h"

#include <string.h>

enum {
    CELL_WIDTH = 18
};

static void print_cell(const struct fatbin_file *file, size_t target) {
    const struct fatbin_totals *totals = file->totals[target];
    const char *mark = !totals->fixable ? "" : totals->fixable == totals->left ? " *" : " +";
    char cell[64];
    if (totals->grade == FATBIN_GRADE_JIT)
        snprintf(cell, sizeof cell, "JIT %s%s", figure_size(totals->jit_ptx_size).text, mark);
    else
        snprintf(cell, sizeof cell, "%s%s", grade_words[totals->grade].cell, mark);
    console_coloured(stdout, grade_colour(totals->grade), cell);
    printf("%*s", strlen(cell) < CELL_WIDTH ? CELL_WIDTH - (int)strlen(cell) : 1, "");
}

/* The names come last, since they may be of any width. */
void matrix_print(const struct fatbin_report *report) {
    bool has_mirror = false;
    for (size_t target = 0; target < report->target_count; target++)
        printf("%-*s", CELL_WIDTH, report->targets[target]);
    puts("file");
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        has_mirror |= strcmp(input_fixer(input), "mirror") == 0;
        for (size_t j = 0; input->status == FATBIN_OK && j < input->file_count; j++) {
            const struct fatbin_file *file = input->files[j];
            if (!file->module_count)
                continue;
            for (size_t target = 0; target < report->target_count; target++)
                print_cell(file, target);
            if (input_is_collection(input) && report->input_count > 1) {
                console_text(stdout, input->path);
                fputs(": ", stdout);
            }
            console_line("", file->path);
        }
    }
    printf("%s would fix all (*) or some (+) of it.\n\n", has_mirror ? "Compiling" : "add-arch");
}
