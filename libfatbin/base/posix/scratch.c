#include "base/scratch.h"

#include "base/path.h"
#include "base/posix/posix.h"
#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum {
    ATTEMPTS = 8,
    ABANDONED_SECONDS = 24 * 60 * 60,
};

void posix_temporary_name(const char *directory, char *name, size_t capacity) {
    uint64_t unique = (uint64_t)getpid() << 32 ^ (uintptr_t)name;
    /* Without randomness the name still differs from every other one in use on this machine. */
    (void)!getrandom(&unique, sizeof unique, GRND_NONBLOCK);
    snprintf(name, capacity, "%s/%s", directory, scratch_name(unique).text);
}

/* Where a file system has no locks, nothing counts as a leftover either. */
bool posix_hold(int descriptor, const char *name) {
    return (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
           (!name[0] || access(name, F_OK) == 0);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    remove(path);
    return 0;
}

static void remove_tree(const char *path) {
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool scratch_create(struct pool *pool, struct scratch *scratch, struct error *error) {
    const char *parent = path_absolute(pool, system_temporary_directory(), error);
    char *path = parent ? pool_alloc(pool, PATH_MAX, 1, error) : NULL;
    if (!path)
        return false;

    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        posix_temporary_name(parent, path, PATH_MAX);
        if (mkdir(path, 0700) != 0)
            break;
        *scratch = (struct scratch){path, open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
        if (scratch->lock >= 0 && posix_hold(scratch->lock, path))
            return true;
        scratch_remove(scratch);
    }
    return FAIL_ERRNO(error, "create a scratch directory in TMPDIR,", parent);
}

void scratch_remove(struct scratch *scratch) {
    remove_tree(scratch->path);
    if (scratch->lock >= 0)
        close(scratch->lock);
}

/* Where other machines share the file system, a lock may be known to one machine only. */
static bool may_be_in_use_elsewhere(int descriptor, const struct stat *status) {
    /* NFS, SMB twice, Lustre, GPFS, BeeGFS, Ceph, PanFS, Weka, 9p, and anything behind FUSE. */
    static const uint32_t shared[] = {0x6969,     0xFF534D42, 0xFE534D42, 0x0BD00BD0,
                                      0x47504653, 0x19830326, 0x00C36400, 0xAAD7AAEA,
                                      0x18031977, 0x01021997, 0x65735546};
    struct statfs system;
    if (time(NULL) - status->st_mtime > ABANDONED_SECONDS || fstatfs(descriptor, &system) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        if ((uint32_t)system.f_type == shared[i])
            return true;
    }
    return false;
}

static void remove_if_left(const char *directory, const char *name) {
    char path[PATH_MAX + NAME_MAX + 2];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    int descriptor = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return;
    struct stat status;
    /* root's draft takes its original's owner. Another user's tree could change under our feet. */
    if (fstat(descriptor, &status) == 0 &&
        (status.st_uid == geteuid() || (geteuid() == 0 && S_ISREG(status.st_mode))) &&
        !may_be_in_use_elsewhere(descriptor, &status) &&
        flock(descriptor, LOCK_SH | LOCK_NB) == 0) {
        if (S_ISDIR(status.st_mode))
            remove_tree(path);
        else
            unlink(path);
    }
    close(descriptor);
}

void scratch_remove_leftovers(const char *directory) {
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (scratch_is_temporary_name(entry->d_name))
            remove_if_left(directory, entry->d_name);
    }
    closedir(listing);
}
