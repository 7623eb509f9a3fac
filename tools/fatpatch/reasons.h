/* Why modules are in the state that they are in, for people. */
#ifndef FATPATCH_REASONS_H
#define FATPATCH_REASONS_H

#include <fatbin.h>

/* For one target: the modules that add-arch leaves, and those whose PTX it edits, by reason. */
void reasons_print(const struct fatbin_file *file, size_t target, int verbosity);
/* For all the input's files together, as many reasons as fit. Gives the number of lines, and
 * without `prints` does no more. */
size_t reasons_print_once(const struct fatbin_report *report, const struct fatbin_input *input,
                          size_t lines, bool prints);

#endif
