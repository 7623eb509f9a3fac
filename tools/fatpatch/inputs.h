/* What every command prints about its inputs. */
#ifndef FATPATCH_INPUTS_H
#define FATPATCH_INPUTS_H

#include "../../libfatbin/report/grades.h"
#include "console.h"

#include <fatbin.h>

#define NOT_ALL_EXAMINED "not all of it was examined"

static inline enum colour grade_colour(enum fatbin_grade grade) {
    if (grade >= FATBIN_GRADE_CANNOT_RUN)
        return COLOUR_RED;
    return grade > FATBIN_GRADE_NATIVE ? COLOUR_YELLOW : COLOUR_GREEN;
}

static inline bool file_gains(const struct fatbin_file *file) {
    return file->action == FATBIN_WRITTEN || file->action == FATBIN_WOULD_WRITE ||
           file->action == FATBIN_STORED;
}

/* Whether a module lacks something on any target, even if the file does not set the status. */
bool file_has_any_left(const struct fatbin_report *report, const struct fatbin_file *file);
/* The same for a kernel that does nothing there. */
bool file_has_empty_kernels(const struct fatbin_report *report, const struct fatbin_file *file);

/* Whether it is an archive or a directory, whose files have names of their own. */
bool input_is_collection(const struct fatbin_input *input);
bool input_is_store(const struct fatbin_input *input);
bool input_is_package(const struct fatbin_input *input);
/* Not so one that failed, or a directory whose packages are listed below it. */
bool input_is_shown(const struct fatbin_report *report, const struct fatbin_input *input);

/* On a line of its own, with why it is left alone if it is. */
void input_print_file_name(const struct fatbin_file *file);
enum {
    BRIEF_NOTES = 4
};

/* Whether it is an environment or an image, whose many files are shown by their packages. */
bool input_is_installed(const struct fatbin_input *input);
/* In at most so many lines. Gives how many it took. */
size_t input_print_notes(const struct fatbin_input *input, size_t lines);
void input_print_steps(const struct fatbin_input *input);
/* How many lines that prints. */
size_t input_measure_steps(const struct fatbin_input *input);
void input_print_notes_and_steps(const struct fatbin_input *input);
size_t input_count_faults(const struct fatbin_input *input);
/* The command that compiles for it. */
const char *input_fixer(const struct fatbin_input *input);

#endif
