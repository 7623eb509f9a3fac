/* The files of a store on disk, which several users and machines may write while programs read it.
 */
#ifndef SIDECAR_DISK_H
#define SIDECAR_DISK_H

#include "sidecar/sidecar.h"

/* `path` is absolute. The store lies in the pool, and need not exist. */
struct sidecar *disk_open(struct pool *pool, const char *path, bool is_of_root,
                          struct error *error);

/* Makes the store if it is missing, and waits until no other run writes to it. */
bool disk_lock(struct sidecar *sidecar, struct error *error);
void disk_unlock(struct sidecar *sidecar);

/* Deletes what has been kept long enough for running programs, and the directories that a killed
 * run left empty. It needs the lock. */
bool disk_tidy(struct sidecar *sidecar, struct error *error);
/* Removes the store's directories, as far as nothing of use is left in them. */
bool disk_remove(struct sidecar *sidecar, struct error *error);

#endif
