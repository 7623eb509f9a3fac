/* Telling the kinds of input apart, by content. */
#ifndef PACKAGE_KINDS_H
#define PACKAGE_KINDS_H

#include "package/input.h"

/* Sets NULL for a file of no kind. */
bool kind_of(struct input *input, const struct input_kind **kind, struct error *error);

/* Needs no more than the first KIND_PREFIX_SIZE bytes. */
bool kind_may_be_package(struct bytes prefix);
enum {
    KIND_PREFIX_SIZE = 4
};
/* Only for a file too damaged to tell from its content. */
bool kind_has_package_name(const char *path);
/* Whether the directory is the root of a conda or virtual environment. */
bool kind_is_environment(const char *directory, bool *is_environment, struct error *error);

#endif
