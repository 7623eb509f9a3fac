#include "base/draft.h"

#include "base/posix/posix.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* As in <linux/fs.h>, which musl lacks. */
#ifndef FICLONE
#define FICLONE _IOW(0x94, 9, int)
#endif

#ifndef RENAME_NOREPLACE
#define RENAME_NOREPLACE 1
#endif

#define ACCESS_LIST "system.posix_acl_access"
#define WRITE_BACK_SIZE (16 * MIB)

struct draft {
    enum draft_use use;
    int descriptor;
    uint64_t size;
    uint64_t written_back;
    bool synced;
    char directory[PATH_MAX];
    char name[PATH_MAX + 32]; /* Empty while the file has none. */
};

static void choose_name(struct draft *draft) {
    posix_temporary_name(draft->directory, draft->name, sizeof draft->name);
}

/* An unnamed file vanishes even if the process is killed. Naming it later needs /proc. */
static int open_unnamed(const char *directory, mode_t mode) {
    if (access("/proc/self/fd", X_OK) != 0)
        return -1;
    return open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
}

/* A sticky directory keeps its users from changing each other's files. */
static void share(const struct draft *draft) {
    struct stat directory;
    if (stat(draft->directory, &directory) == 0)
        fchmod(draft->descriptor, posix_take_group(draft->descriptor, &directory) &
                                      (directory.st_mode & S_ISVTX ? 0644 : 0666));
}

struct draft *draft_create_for(enum draft_use use, const char *directory, struct error *error) {
    struct draft *draft = calloc(1, sizeof *draft);
    if (!draft) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    snprintf(draft->directory, sizeof draft->directory, "%s", directory);
    draft->use = use;
    mode_t mode = use == DRAFT_SCRATCH || use == DRAFT_REPLACEMENT ? 0600 : 0666;
    draft->descriptor = open_unnamed(directory, mode);
    for (int attempt = 0; attempt < 8; attempt++) {
        if (draft->descriptor < 0) {
            choose_name(draft);
            draft->descriptor = open(draft->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        }
        if (draft->descriptor < 0 || posix_hold(draft->descriptor, draft->name))
            break;
        close(draft->descriptor);
        draft->descriptor = -1;
    }
    if (draft->descriptor < 0) {
        posix_error(error, "create a file in", directory);
        free(draft);
        return NULL;
    }
    if (use == DRAFT_SHARED)
        share(draft);
    return draft;
}

void draft_close(struct draft *draft) {
    if (!draft)
        return;
    close(draft->descriptor);
    if (draft->name[0])
        unlink(draft->name);
    free(draft);
}

uint64_t draft_size(const struct draft *draft) {
    return draft->size;
}

bool draft_overwrite(struct draft *draft, uint64_t offset, struct bytes bytes,
                     struct error *error) {
    return posix_write_at(draft->descriptor, offset, bytes) ||
           FAIL_ERRNO(error, "write in", draft->directory);
}

bool draft_append(struct draft *draft, struct bytes bytes, struct error *error) {
    if (bytes.data) {
        if (!draft_overwrite(draft, draft->size, bytes, error))
            return false;
    } else if (bytes.size && ftruncate(draft->descriptor, (off_t)(draft->size + bytes.size)) != 0) {
        return FAIL_ERRNO(error, "write in", draft->directory);
    }
    draft->size += bytes.size;
    /* Only a start, so that draft_sync has little left to wait for. That reports any fault. */
    if (draft->use == DRAFT_REPLACEMENT && draft->size - draft->written_back >= WRITE_BACK_SIZE) {
        sync_file_range(draft->descriptor, (off_t)draft->written_back, 0, SYNC_FILE_RANGE_WRITE);
        draft->written_back = draft->size;
    }
    return true;
}

bool draft_clone(struct draft *draft, const char *path) {
    struct stat status;
    int source = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (source < 0)
        return false;
    bool is_cloned = fstat(source, &status) == 0 && ioctl(draft->descriptor, FICLONE, source) == 0;
    close(source);
    if (is_cloned)
        draft->size = (uint64_t)status.st_size;
    return is_cloned;
}

bool draft_map(struct draft *draft, struct mapping *mapping, struct error *error) {
    return posix_map(draft->descriptor, draft->directory, mapping, error);
}

/* The draft has inherited its directory's default ACL, which may let in whom the model keeps out.
 */
static bool copy_extended_attributes(int descriptor, const char *model, bool only_acl,
                                     struct error *error) {
    if (fgetxattr(descriptor, ACCESS_LIST, NULL, 0) >= 0 &&
        fremovexattr(descriptor, ACCESS_LIST) != 0)
        return FAIL_ERRNO(error, "keep the permissions of", model);
    bool copied = true;
    struct pool pool = {0};
    char *names = pool_alloc(&pool, XATTR_LIST_MAX + XATTR_SIZE_MAX, 1, error);
    if (!names)
        return false;
    char *value = names + XATTR_LIST_MAX;
    ssize_t names_size = listxattr(model, names, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < names_size; at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        bool is_acl = strcmp(name, ACCESS_LIST) == 0;
        if (only_acl && !is_acl)
            continue;
        /* These vouch for the old content. */
        if (strcmp(name, "security.ima") == 0 || strcmp(name, "security.evm") == 0)
            continue;
        ssize_t size = getxattr(model, name, value, XATTR_SIZE_MAX);
        /* Without its ACL, the mode would give the whole group what the ACL gave to some. */
        if (size >= 0 && fsetxattr(descriptor, name, value, (size_t)size, 0) != 0 && is_acl &&
            errno != ENOTSUP)
            copied = FAIL_ERRNO(error, "keep the permissions of", model);
    }
    pool_free(&pool);
    return copied;
}

/* A file system without Unix modes refuses, and has no mode to lose. */
static bool set_mode(const struct draft *draft, mode_t mode, struct error *error) {
    return fchmod(draft->descriptor, mode) == 0 || errno == EPERM || errno == ENOTSUP ||
           errno == ENOSYS || FAIL_ERRNO(error, "set the mode of a file in", draft->directory);
}

bool draft_imitate(struct draft *draft, const char *model, struct error *error) {
    struct stat status;
    if (stat(model, &status) != 0)
        return FAIL_ERRNO(error, "read", model);
    /* A set-ID bit must not pass to another owner or group, nor a group's rights to another. */
    mode_t mode = status.st_mode & 07777;
    if (fchown(draft->descriptor, (uid_t)-1, status.st_gid) != 0)
        mode &= ~(mode_t)(S_ISGID | S_IRWXG) | (mode & S_IRWXO) << 3;
    if (fchown(draft->descriptor, status.st_uid, (gid_t)-1) != 0)
        mode &= ~(mode_t)S_ISUID;
    /* After the owner, which clears capabilities; before the mode, which may forbid writing. */
    return copy_extended_attributes(draft->descriptor, model, false, error) &&
           set_mode(draft, mode, error);
}

bool draft_restrict(struct draft *draft, struct barrier barrier, struct error *error) {
    struct stat own;
    struct stat model;
    if (!barrier.path)
        return true;
    if (fstat(draft->descriptor, &own) != 0 || stat(barrier.path, &model) != 0)
        return FAIL_ERRNO(error, "keep the permissions of", barrier.path);
    mode_t mode = own.st_mode & (barrier.audience == AUDIENCE_GROUP ? 07770 : 07700);
    if (own.st_gid != model.st_gid) {
        bool has_group = fchown(draft->descriptor, (uid_t)-1, model.st_gid) == 0;
        mode &= ~(mode_t)(S_ISGID | (has_group ? S_IWGRP : S_IRWXG));
    }
    if (own.st_uid != model.st_uid && fchown(draft->descriptor, model.st_uid, (gid_t)-1) == 0)
        mode &= ~(mode_t)S_ISUID;
    return copy_extended_attributes(draft->descriptor, barrier.path, true, error) &&
           set_mode(draft, mode, error);
}

bool draft_sync(struct draft *draft, struct error *error) {
    draft->synced = true;
    return fsync(draft->descriptor) == 0 || FAIL_ERRNO(error, "write in", draft->directory);
}

static bool link_unnamed(const struct draft *draft, const char *name) {
    char source[64];
    snprintf(source, sizeof source, "/proc/self/fd/%d", draft->descriptor);
    return linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool give_name(struct draft *draft, struct error *error) {
    choose_name(draft);
    if (link_unnamed(draft, draft->name))
        return true;
    draft->name[0] = 0;
    return FAIL_ERRNO(error, "create a file in", draft->directory);
}

/* NFS lacks RENAME_NOREPLACE, and some FUSE mounts lack hard links too. */
static bool rename_if_free(const char *old, const char *name) {
    if (syscall(__NR_renameat2, AT_FDCWD, old, AT_FDCWD, name, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EEXIST && file_link(old, name)) {
        unlink(old);
        return true;
    }
    return errno != EEXIST && rename(old, name) == 0;
}

bool draft_claim(struct draft *draft, const char *name, bool *is_taken, struct error *error) {
    bool is_named = draft->name[0] ? rename_if_free(draft->name, name) : link_unnamed(draft, name);
    *is_taken = !is_named && errno == EEXIST;
    if (!is_named)
        return FAIL_ERRNO(error, "create a file in", draft->directory);
    snprintf(draft->name, sizeof draft->name, "%s", name);
    return true;
}

/* If this fails the rename may be lost in a power cut, which leaves the whole old file. */
static void sync_directory(const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

bool draft_publish(struct draft *draft, const char *path, struct error *error) {
    if (!draft->name[0] && !give_name(draft, error))
        return false;
    if (rename(draft->name, path) != 0) {
        /* We could create a file there, so it is not the directory that refuses. */
        if (errno != EACCES && errno != EBUSY && errno != ETXTBSY)
            return FAIL_ERRNO(error, "replace", path);
        return FAIL_WITH(
            error, FATBIN_ERROR_SYSTEM,
            "under WSL this means that a Windows program has it open: close that and run again, or "
            "write elsewhere with -o. The file is unchanged, and what was compiled is in the cache",
            "cannot replace %s: %s", path, strerror(errno));
    }
    draft->name[0] = 0;
    if (draft->synced)
        sync_directory(draft->directory);
    return true;
}
