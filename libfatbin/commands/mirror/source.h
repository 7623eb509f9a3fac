/* The packages that the source holds. No package is opened here. */
#ifndef COMMANDS_MIRROR_SOURCE_H
#define COMMANDS_MIRROR_SOURCE_H

#include "commands/mirror/directory.h"

/* What lies in the source, and will not be in the mirror. */
struct left_out {
    string_list unlisted; /* conda packages that no repodata has. */
    string_list others;   /* Files that are neither packages nor indexes. */
    const char *unseen; /* A place that could not be looked into, and may hold anything; or NULL. */
};

/* Gives each package of the state its `source`, and adds the new ones. */
bool source_scan(struct mirror_directory *output, const char *source, struct left_out *left_out,
                 struct error *error);

#endif
