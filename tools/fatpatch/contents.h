#ifndef FATPATCH_CONTENTS_H
#define FATPATCH_CONTENTS_H

#include <fatbin.h>

/* Prints a listed file's code by architecture and, if verbose, entry by entry. */
void contents_print(const struct fatbin_file *file, int verbosity);

#endif
