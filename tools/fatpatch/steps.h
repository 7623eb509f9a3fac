/* The commands that a report suggests, written for the user's shell. */
#ifndef FATPATCH_STEPS_H
#define FATPATCH_STEPS_H

#include "cli.h"

/* One line for sh or cmd, and a second if PowerShell would misread that for cmd. With
 * `names_shell`, a step for Windows says so. */
void step_print(const struct fatbin_step *step, const char *indent, bool names_shell);
/* How many lines that prints. */
size_t step_measure(const struct fatbin_step *step);

#endif
