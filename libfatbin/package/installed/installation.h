/* The tree whose records describe an input's files: the environment around it, or else itself. */
#ifndef PACKAGE_INSTALLED_INSTALLATION_H
#define PACKAGE_INSTALLED_INSTALLATION_H

#include "package/input.h"

struct installation {
    const char *root;           /* NULL for a single file that is in none. */
    string_list python_records; /* Real paths. */
    bool frozen;
};

/* Call it once the input has its units. Fails if it would change a frozen environment. */
bool installation_find(struct installation *installation, struct input *input,
                       const struct run *run, struct error *error);

/* Call it before writing the units; see `updates_records_first`. */
bool installation_prepare_records(struct installation *installation, struct input *input,
                                  const struct run *run, struct error *error);
/* Makes the RECORD files and conda-meta true. It goes by what is on disk, not by what this run
 * wrote, so it also finishes what a killed run left. */
bool installation_update_records(struct installation *installation, struct input *input,
                                 const struct run *run, struct error *error);

/* A kind's `audit`, of the files with GPU code. The input's state must be an installation. */
bool installation_audit(struct input *input, string_list *faults, struct error *error);

#endif
