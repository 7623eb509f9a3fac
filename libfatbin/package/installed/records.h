/* Keeps an installation's RECORD files and conda-meta true. It goes by what is on disk, not by
 * what this run wrote, so it also finishes what a killed run left. */
#ifndef PACKAGE_INSTALLED_RECORDS_H
#define PACKAGE_INSTALLED_RECORDS_H

#include "package/input.h"

/* `python_records` are paths from the input's root. Counts the files that were rewritten. */
bool records_update(struct input *input, const string_list *python_records, const struct run *run,
                    size_t *updated_count, struct error *error);

#endif
