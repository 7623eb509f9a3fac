/* Makes one of fatpatch's own calls go wrong. With FAULT_AT=N the Nth call fails; with KILL_AT=N
 * the process is killed just before it. ONCE_PER_STACK counts only the first call from each place,
 * NO_UNNAMED_FILES takes O_TMPFILE away, and ON_NFS reports that file system. At its exit it prints
 * the number of calls. */
#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

static atomic_long calls;
static long fault_at;
static long kill_at;
static bool no_unnamed_files;
static bool once_per_stack;
static pid_t own_id;

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

static bool is_new_stack(void) {
    static _Atomic uint64_t seen[1 << 16];
    void *frames[64];
    uint64_t hash = 1;
    for (int count = backtrace(frames, 64); count--;)
        hash = (hash ^ (uintptr_t)frames[count]) * 0x100000001B3;
    for (uint16_t slot = (uint16_t)(hash >> 32);; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&seen[slot], &found, hash) || found == hash)
            return found == 0;
    }
}

static bool fails(const char *name, int number) {
    if (once_per_stack && !is_new_stack())
        return false;
    long call = ++calls;
    if (call == kill_at)
        kill(own_id, SIGKILL);
    if (call != fault_at)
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
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), -1, ENOSPC)
WRAP(int, linkat, (int from, const char *old, int to, const char *name, int flags),
     (from, old, to, name, flags), -1, ENOSPC)
WRAP(int, rename, (const char *old, const char *name), (old, name), -1, EIO)
WRAP(int, pipe2, (int ends[2], int flags), (ends, flags), -1, EMFILE)
WRAP(int, execv, (const char *path, char *const *arguments), (path, arguments), -1, ENOMEM)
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

int __real_fstatfs(int file, struct statfs *facts);
int __wrap_fstatfs(int file, struct statfs *facts);
int __wrap_fstatfs(int file, struct statfs *facts) {
    int result = __real_fstatfs(file, facts);
    if (number_in("ON_NFS"))
        facts->f_type = NFS_SUPER_MAGIC;
    return result;
}

__attribute__((constructor)) static void start(void) {
    fault_at = number_in("FAULT_AT");
    kill_at = number_in("KILL_AT");
    no_unnamed_files = number_in("NO_UNNAMED_FILES") != 0;
    once_per_stack = number_in("ONCE_PER_STACK") != 0;
    own_id = getpid();
}
/* NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier, cert-dcl*) */

__attribute__((destructor)) static void finish(void) {
    fprintf(stderr, "calls: %ld\n", (long)calls);
}
