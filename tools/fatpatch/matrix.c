#include "matrix.h"

#include "console.h"
#include "inputs.h"
#include "tally.h"

#include <string.h>

enum {
    CELL_WIDTH = 18
};

static void print_cell(const struct fatbin_file *file, size_t target) {
    struct tally tally = tally_of(file, target);
    const char *mark = !tally.fixable                                        ? ""
                       : tally.fixable == tally.needs_jit + tally.cannot_run ? " *"
                                                                             : " +";
    char cell[64];
    if (tally.cannot_run)
        snprintf(cell, sizeof cell, "cannot run%s", mark);
    else if (tally.needs_jit)
        snprintf(cell, sizeof cell, "JIT %s%s", figure_size(tally.jit_bytes).text, mark);
    else
        snprintf(cell, sizeof cell, "native");
    console_coloured(stdout, tally_colour(tally), cell);
    printf("%*s", strlen(cell) < CELL_WIDTH ? CELL_WIDTH - (int)strlen(cell) : 1, "");
}

/* The names come last, since they may be of any width. */
void matrix_print(const struct fatbin_report *report) {
    for (size_t target = 0; target < report->target_count; target++)
        printf("%-*s", CELL_WIDTH, report->targets[target]);
    puts("file");
    for (size_t i = 0; i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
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
    puts("add-arch would fix all (*) or some (+) of it.\n");
}
