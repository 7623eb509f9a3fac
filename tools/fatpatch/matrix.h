#ifndef FATPATCH_MATRIX_H
#define FATPATCH_MATRIX_H

#include <fatbin.h>

/* Prints a table of files by GPU. */
void matrix_print(const struct fatbin_report *report);

#endif
