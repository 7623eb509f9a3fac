/* The seal has a hash for each index: of what it was made from, and of its files' sizes and times.
 * While that is the same, the index need be neither made nor read. */
#ifndef COMMANDS_MIRROR_SEAL_H
#define COMMANDS_MIRROR_SEAL_H

#include "commands/mirror/directory.h"

/* Its pool is the state's. */
struct seal {
    struct mirror_directory *output;
    struct table known;
    struct buffer hashes;
};

/* One index: a project's pages, the list of projects, or all the repodata. */
struct sealed {
    struct hasher sources;
    string_list files; /* Under the mirror's root. */
};

bool seal_open(struct seal *seal, struct mirror_directory *output, struct error *error);
/* Starts the hash of an index. */
struct sealed seal_start(void);
/* Adds all that an index says of the package. */
void seal_add_package(struct sealed *index, const struct mirrored *package);
/* If the index is as the last run left it, it stays in the seal. */
bool seal_keep(struct seal *seal, const struct sealed *index, bool *is_current,
               struct error *error);
/* For one that has been written. */
bool seal_add(struct seal *seal, const struct sealed *index, struct error *error);
bool seal_write(struct seal *seal, struct error *error);

#endif
