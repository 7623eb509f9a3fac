/* The steps that wheels and conda packages share. */
#ifndef PACKAGE_ARCHIVE_PACKAGE_H
#define PACKAGE_ARCHIVE_PACKAGE_H

#include "package/output.h"

/* Where the result goes: the -o directory, or beside the original. */
const char *package_directory(struct input *input, struct error *error);
/* output_choose for a package that gets this file name in that directory. */
bool package_choose_output(struct input *input, const char *directory, const char *name,
                           struct run *run, struct error *error);
/* Passes over a package that an earlier run made, if it was only found. Returns whether it did. */
bool package_pass_over_own(struct input *input, const struct run *run);

/* Adds a member as a unit, taking the mapping over. */
bool package_add_unit(struct input *input, const char *member, const struct digest *digest,
                      struct mapping *content, struct run *run, struct error *error);

/* A kind's check_output. */
bool package_check_output(struct input *input, const struct run *run, struct error *error);
/* Patches the units into scratch files, and has `fill` make the new package of them. */
bool package_write(struct input *input, output_filler fill, void *context, const struct run *run,
                   struct error *error);

#endif
