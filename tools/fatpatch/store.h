/* Printing an input that is a sidecar store. */
#ifndef FATPATCH_STORE_H
#define FATPATCH_STORE_H

#include "fatbin.h"

/* Without a line end. */
void store_print_heading(const struct fatbin_input *input);
void store_print_roots(const struct fatbin_input *input, int verbosity);

#endif
