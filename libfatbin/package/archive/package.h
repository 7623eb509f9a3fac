/* The steps that wheels and conda packages share. */
#ifndef PACKAGE_ARCHIVE_PACKAGE_H
#define PACKAGE_ARCHIVE_PACKAGE_H

#include "package/output.h"

/* Where the result goes: the -o directory, or beside the original. */
const char *package_directory(struct input *input, struct error *error);
/* output_choose for a package that gets this file name in that directory. */
bool package_choose_output(struct input *input, const char *directory, const char *name,
                           struct run *run, struct error *error);
/* For a package that an earlier run made, and that was only found. */
bool package_pass_over_own(struct input *input, struct error *error);

/* Adds a member as a unit, taking the mapping over. */
bool package_add_unit(struct input *input, const char *member, const struct digest *digest,
                      struct mapping *content, struct run *run, struct error *error);

/* The unit of this member, if it gains code; else NULL. */
const struct unit *package_patched_unit(const struct input *input, const char *member);

/* A kind's check_output. */
bool package_check_output(struct input *input, const struct run *run, struct error *error);
/* Patches the units into scratch files, and has `fill` make the new package of them. */
bool package_write(struct input *input, output_filler fill, void *context, const struct run *run,
                   struct error *error);

#endif
