/* What every command prints about its inputs. */
#ifndef FATPATCH_INPUTS_H
#define FATPATCH_INPUTS_H

#include <fatbin.h>

/* Whether it is a package or a directory, whose files have names of their own. */
bool input_is_collection(const struct fatbin_input *input);
bool input_is_package(const struct fatbin_input *input);
/* Not so one that failed, or a directory whose packages are told apart, below it. */
bool input_is_shown(const struct fatbin_report *report, const struct fatbin_input *input);

/* On a line of its own, with why it is left alone if it is. */
void input_print_file_name(const struct fatbin_file *file);
void input_print_notes_and_steps(const struct fatbin_input *input);

#endif
