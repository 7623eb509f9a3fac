/* Temporary names. Each is locked while its run lives, so that a later run can tell what a killed
 * one left behind. */
#ifndef BASE_SCRATCH_H
#define BASE_SCRATCH_H

#include "base/pool.h"

/* A directory in TMPDIR that only this user can enter. */
struct scratch {
    const char *path;
    int lock;
};

bool scratch_create(struct pool *pool, struct scratch *scratch, struct error *error);
/* Removes it, with all that it holds. */
void scratch_remove(struct scratch *scratch);

struct scratch_name {
    char text[32];
};

struct scratch_name scratch_name(uint64_t unique);
/* Whether a file of this name is a draft or a scratch directory, of any run. */
bool scratch_is_temporary_name(const char *name);
/* Removes, as far as it can, this user's drafts and scratch directories that no run holds. */
void scratch_remove_leftovers(const char *directory);

#endif
