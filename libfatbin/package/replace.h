/* Writing a file that matters: beside its destination, then synced, then renamed. */
#ifndef PACKAGE_REPLACE_H
#define PACKAGE_REPLACE_H

#include "package/unit.h"

struct replacement {
    const char *source; /* Lends its mode, and must not have changed since it was read. */
    struct file_info source_info;
    const char *destination;
};

/* Checks that a file of about this size can be created there. Creates missing directories. */
bool replace_check(const char *destination, uint64_t size, struct error *error);

bool replace_with_patched(const struct replacement *replacement, struct unit *unit,
                          const struct run *run, struct error *error);
bool replace_with_bytes(const struct replacement *replacement, struct bytes bytes,
                        const struct run *run, struct error *error);

#endif
