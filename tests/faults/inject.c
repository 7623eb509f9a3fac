/* Wraps the calls that fatpatch makes on Linux. NO_UNNAMED_FILES takes O_TMPFILE away, and ON_NFS
 * reports that file system and lacks RENAME_NOREPLACE as it does. */
#include "calls.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool no_unnamed_files;
static pid_t own_id;

int capture_stack(void **frames, int limit) {
    return backtrace(frames, limit);
}

void die_at_once(void) {
    kill(own_id, SIGKILL);
}

static bool fails(const char *name, int number) {
    if (!call_fails())
        return false;
    /* A child's output is not ours. */
    if (getpid() == own_id)
        fprintf(stderr, "injected: %s\n", name);
    errno = number;
    return true;
}

/* The linker chooses these names. */
/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier, cert-dcl*) */
#define WRAP(type, name, parameters, arguments, failure, number)                                   \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return fails(#name, number) ? (failure) : __real_##name arguments;                         \
    }

/* clang-format off */
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL, ENOMEM)
WRAP(void *, malloc, (size_t size), (size), NULL, ENOMEM)
WRAP(void *, realloc, (void *block, size_t size), (block, size), NULL, ENOMEM)
WRAP(DIR *, opendir, (const char *path), (path), NULL, EMFILE)
WRAP(ssize_t, read, (int file, void *room, size_t size), (file, room, size), -1, EIO)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), MAP_FAILED, ENOMEM)
WRAP(ssize_t, pwrite, (int file, const void *data, size_t size, off_t offset),
     (file, data, size, offset), -1, ENOSPC)
WRAP(int, ftruncate, (int file, off_t size), (file, size), -1, ENOSPC)
WRAP(int, fsync, (int file), (file), -1, EIO)
WRAP(int, syncfs, (int file), (file), -1, EIO)
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), -1, ENOSPC)
WRAP(int, linkat, (int from, const char *old, int to, const char *name, int flags),
     (from, old, to, name, flags), -1, ENOSPC)
WRAP(int, pipe2, (int ends[2], int flags), (ends, flags), -1, EMFILE)
WRAP(int, execve, (const char *path, char *const *arguments, char *const *variables),
     (path, arguments, variables), -1, ENOMEM)
WRAP(int, pthread_create,
     (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context),
     (thread, attributes, run, context), EAGAIN, EAGAIN)
/* clang-format on */

int __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...) {
    bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = is_unnamed || flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (is_unnamed && no_unnamed_files) {
        errno = EOPNOTSUPP;
        return -1;
    }
    return fails("open", EMFILE) ? -1 : __real_open(path, flags, mode);
}

int __real_rename(const char *old, const char *name);
int __wrap_rename(const char *old, const char *name);
int __wrap_rename(const char *old, const char *name) {
    pause_if_asked();
    return fails("rename", EIO) ? -1 : __real_rename(old, name);
}

/* fatpatch calls only renameat2 this way. */
long __real_syscall(long number, ...);
long __wrap_syscall(long number, int from, const char *old, int to, const char *name, int flags);
long __wrap_syscall(long number, int from, const char *old, int to, const char *name, int flags) {
    errno = EINVAL;
    if (number_in("ON_NFS") || fails("renameat2", EIO))
        return -1;
    return __real_syscall(number, from, old, to, name, flags);
}

int __real_fstatfs(int file, struct statfs *facts);
int __wrap_fstatfs(int file, struct statfs *facts);
int __wrap_fstatfs(int file, struct statfs *facts) {
    int result = __real_fstatfs(file, facts);
    if (number_in("ON_NFS"))
        facts->f_type = NFS_SUPER_MAGIC;
    return result;
}

__attribute__((constructor)) static void start(void) {
    no_unnamed_files = number_in("NO_UNNAMED_FILES") != 0;
    own_id = getpid();
}
/* NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier, cert-dcl*) */
