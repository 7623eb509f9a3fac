/* An environment or an image in a few lines: its packages, and why modules are left. */
#ifndef FATPATCH_PACKAGES_H
#define FATPATCH_PACKAGES_H

#include <fatbin.h>

/* Takes at most so many lines, and at least two. Gives how many it took. */
size_t packages_print(const struct fatbin_report *report, const struct fatbin_input *input,
                      size_t lines);

#endif
