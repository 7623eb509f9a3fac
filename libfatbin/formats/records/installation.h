/* The records on disk that describe an input's files: those of the environment or the site-packages
 * around it, and those in it. */
#ifndef FORMATS_RECORDS_INSTALLATION_H
#define FORMATS_RECORDS_INSTALLATION_H

#include "formats/records/files.h"
#include "tree/file_system.h"
#include "tree/format.h"

/* An environment has one of these at its root. A NULL follows them. */
extern const char *const environment_markers[];

/* Whether the directory is the root of a conda or virtual environment. */
bool installation_is_environment(const char *directory);
/* The same, in any file system. */
bool installation_is_in(const struct file_system *system, const char *directory);
/* Sets *marker to NULL unless the input lies in a frozen environment. */
bool installation_find_frozen_marker(struct input *input, const char **marker, struct error *error);
/* Fails if the input, which is to change in place, lies in a frozen environment. */
bool installation_check_frozen(struct input *input, struct error *error);
/* Makes the RECORD files and conda-meta true of these files, which are on disk. It goes by what is
 * there, not by what this run wrote, so it also finishes what a killed run left. With `ahead`, it
 * goes by the results that are about to be written. */
bool installation_update(struct input *input, const node_list *files, bool ahead,
                         struct error *error);
/* Tells how many records that has changed. */
bool installation_add_note(struct input *input, struct error *error);
/* A directory's `audit`, of the files with GPU code. */
bool installation_audit(struct node *node, string_list *faults, struct error *error);

#endif
