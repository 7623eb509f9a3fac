#ifndef FATPATCH_SUMMARY_H
#define FATPATCH_SUMMARY_H

#include <fatbin.h>

/* Prints what became of each input, for people. When quiet, only inputs with modules left. */
void summary_print(const struct fatbin_report *report, bool in_place, int verbosity);
/* Those that fit in so many lines. The most useful come first. */
void summary_print_remarks(const struct fatbin_report *report, size_t lines);

#endif
