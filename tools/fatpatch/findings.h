/* What verify and doctor found. */
#ifndef FATPATCH_FINDINGS_H
#define FATPATCH_FINDINGS_H

#include "arguments.h"

void finding_print(const struct fatbin_finding *finding, int verbosity);
/* Prints each input with its findings, or with `all_clear` if none is a fault. */
void findings_print(const struct fatbin_report *report, const char *all_clear, int verbosity);
/* As much of them as fits in so many lines, and at least their names. */
void findings_print_within(const struct fatbin_finding *const *findings, size_t count,
                           size_t lines);
/* Only what is the matter. Gives the number of lines. */
size_t findings_print_sentences(const struct fatbin_finding *const *findings, size_t count,
                                size_t lines);
/* As findings_print, but unless it is to be verbose, each input takes at most a screen. */
void findings_print_briefly(const struct fatbin_report *report, const char *all_clear,
                            int verbosity);

#endif
