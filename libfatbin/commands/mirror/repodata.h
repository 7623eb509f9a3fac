/* The index of a conda channel. Each record starts from the source's, which has upstream's
 * corrections. */
#ifndef COMMANDS_MIRROR_REPODATA_H
#define COMMANDS_MIRROR_REPODATA_H

#include "commands/mirror/directory.h"

/* Gives each of the folder's packages its `record`, if the source's repodata has one. */
bool repodata_read(struct folder *folder, const struct tree *tree, struct error *error);
/* Checks the package's record. Sets the hash that it states, or NULL. */
bool repodata_stated_hash(struct pool *pool, const struct mirrored *package, const char **sha256,
                          struct error *error);

/* As for wheels. */
bool repodata_list_files(struct pool *pool, const struct folder *folder, string_list *names,
                         struct error *error);
bool repodata_write(struct mirror_directory *output, struct folder *folder, struct error *error);

#endif
