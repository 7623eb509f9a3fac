/* Shared by the POSIX implementation of base/. */
#ifndef BASE_POSIX_POSIX_H
#define BASE_POSIX_POSIX_H

#include "base/file.h"

#include <errno.h>
#include <sys/stat.h>

/* Reports errno as "cannot ACTION PATH: cause", with a remedy where there is one. */
void posix_error(struct error *error, const char *action, const char *path);
#define FAIL_ERRNO(error, action, path) (posix_error(error, action, path), false)

bool posix_map(int descriptor, const char *path, struct mapping *mapping, struct error *error);
/* On failure errno says why. */
bool posix_write_at(int descriptor, uint64_t offset, struct bytes bytes);

/* Makes a temporary name in the directory. */
void posix_temporary_name(const char *directory, char *name, size_t capacity);
/* Marks a new temporary file as in use. False if another run took it for a leftover first. */
bool posix_hold(int descriptor, const char *name);

/* Gives a new file its directory's group if it may, and the mode that then goes with that. */
mode_t posix_take_group(int descriptor, const struct stat *directory);

/* Whether a call failed for a reason that says nothing of its file. */
static inline bool posix_blames_machine(int number) {
    return number == ENOMEM || number == EMFILE || number == ENFILE || number == EIO;
}

#endif
