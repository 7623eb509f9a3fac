/* A directory tree: an installed environment, or any other. */
#ifndef PACKAGE_INSTALLED_DIRECTORY_H
#define PACKAGE_INSTALLED_DIRECTORY_H

#include "package/input.h"

/* Adds the tree's binaries as units, and lists its RECORD files. In a plain directory, packages
 * and environments become inputs of their own. */
bool directory_walk(struct input *input, struct run *run, string_list *python_records,
                    struct error *error);

#endif
