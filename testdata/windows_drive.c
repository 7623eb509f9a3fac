/* Preloaded, this fails the calls that a Windows drive fails under WSL: it has no unnamed files,
 * modes or owners. With HELD, a Windows process also has every file open. */
#include <errno.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

#ifndef HELD
#define HELD 0
#endif

long syscall(long number, ...);

static int fail_with(int number) {
    errno = number;
    return -1;
}

int open(const char *path, int flags, ...) {
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return fail_with(EOPNOTSUPP);
    va_list arguments;
    va_start(arguments, flags);
    unsigned mode = flags & O_CREAT ? va_arg(arguments, unsigned) : 0;
    va_end(arguments);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int fchmod(void) {
    return fail_with(EPERM);
}

int fchown(void) {
    return fail_with(EPERM);
}

int rename(const char *from, const char *to) {
    return HELD ? fail_with(EACCES) : (int)syscall(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to);
}
