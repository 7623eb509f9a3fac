#include "base/file.h"

#include "base/path.h"
#include "base/posix/posix.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

static const char *remedy_for(int number) {
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return FILE_SPACE_REMEDY;
    case EFBIG:
        return "raise the file size limit (ulimit -f)";
    case EACCES:
    case EPERM:
    case EROFS:
        return "check the permissions, or write elsewhere with -o";
    case EFAULT:
        return "an input was truncated during the run, so run again";
    case ENOENT:
        return "check the path";
    default:
        return "";
    }
}

void posix_error(struct error *error, const char *action, const char *path) {
    int number = errno;
    (void)FAIL_WITH(error, FATBIN_ERROR_SYSTEM, remedy_for(number), "cannot %s %s: %s", action,
                    path, strerror(number));
}

static struct file_info describe(const struct stat *status) {
    return (struct file_info){
        .kind = S_ISREG(status->st_mode)   ? FILE_REGULAR
                : S_ISDIR(status->st_mode) ? FILE_DIRECTORY
                : S_ISLNK(status->st_mode) ? FILE_LINK
                                           : FILE_OTHER,
        .executable = (status->st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0,
        .size = (uint64_t)status->st_size,
        .device = status->st_dev,
        .inode = status->st_ino,
        .modified_ns = (int64_t)((uint64_t)status->st_mtim.tv_sec * 1000000000 +
                                 (uint64_t)status->st_mtim.tv_nsec),
        .changed_ns = (int64_t)((uint64_t)status->st_ctim.tv_sec * 1000000000 +
                                (uint64_t)status->st_ctim.tv_nsec),
    };
}

struct file_info file_info(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? describe(&status) : (struct file_info){0};
}

struct file_info file_link_info(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 ? describe(&status) : (struct file_info){0};
}

/* What cannot be looked at counts as private. */
struct barrier file_barrier(const char *path, enum secret secret) {
    struct stat status;
    if (stat(path, &status) != 0)
        return (struct barrier){path, AUDIENCE_OWNER, 0};
    mode_t may_read = status.st_mode & 0444;
    mode_t may_enter = (status.st_mode & 0111) << 2;
    mode_t may_see = may_read;
    if (S_ISDIR(status.st_mode))
        may_see = secret == SECRET_NAMES ? may_enter & may_read : may_enter;
    if (may_see & S_IROTH)
        return (struct barrier){0};
    return (struct barrier){path, may_see & S_IRGRP ? AUDIENCE_GROUP : AUDIENCE_OWNER,
                            status.st_gid};
}

bool file_may_be_read(const char *path) {
    return faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0 || posix_blames_machine(errno);
}

static bool describe_regular(int descriptor, const char *path, struct file_info *info,
                             struct error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return FAIL_ERRNO(error, "read", path);
    *info = describe(&status);
    return info->kind == FILE_REGULAR ||
           FAIL(error, FATBIN_ERROR_UNSUPPORTED, "%s is not a regular file", path);
}

bool posix_map(int descriptor, const char *path, struct mapping *mapping, struct error *error) {
    struct file_info info;
    if (!describe_regular(descriptor, path, &info, error))
        return false;
    const void *data = info.size ? mmap(NULL, info.size, PROT_READ, MAP_SHARED, descriptor, 0) : "";
    /* Some FUSE and 9p mounts refuse shared mappings. */
    if (data == MAP_FAILED)
        data = mmap(NULL, info.size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return FAIL_ERRNO(error, "map", path);
    *mapping = (struct mapping){bytes_of(data, info.size), info};
    return true;
}

/* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
static int open_for_reading(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool file_map(const char *path, struct mapping *mapping, struct error *error) {
    int descriptor = open_for_reading(path);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "read", path);
    bool mapped = posix_map(descriptor, path, mapping, error);
    close(descriptor);
    return mapped;
}

void file_unmap(struct mapping *mapping) {
    if (mapping->bytes.size)
        munmap((void *)mapping->bytes.data, mapping->bytes.size);
    *mapping = (struct mapping){0};
}

static bool read_all(struct pool *pool, int descriptor, const char *path, struct bytes *content,
                     struct error *error) {
    struct file_info info;
    if (!describe_regular(descriptor, path, &info, error))
        return false;
    VECTOR(uint8_t) data = {0};
    for (;;) {
        /* Files under /proc state a size of 0. */
        size_t wanted = MAX(data.count + 2, MAX(info.size + 2, 4 * KIB));
        if (!VECTOR_RESERVE(pool, error, &data, wanted))
            return false;
        ssize_t got = read(descriptor, data.items + data.count, data.capacity - data.count - 1);
        if (got < 0 && errno != EINTR)
            return FAIL_ERRNO(error, "read", path);
        if (got == 0)
            break;
        data.count += (size_t)MAX(got, 0);
    }
    data.items[data.count] = 0;
    *content = bytes_of(data.items, data.count);
    return true;
}

bool file_read(struct pool *pool, const char *path, struct bytes *content, struct error *error) {
    int descriptor = open_for_reading(path);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "read", path);
    bool complete = read_all(pool, descriptor, path, content, error);
    close(descriptor);
    return complete;
}

bool file_read_start(const char *path, uint8_t *room, size_t *size) {
    int descriptor = open_for_reading(path);
    if (descriptor < 0)
        return false;
    ssize_t got = read(descriptor, room, *size);
    close(descriptor);
    *size = (size_t)MAX(got, 0);
    return got >= 0;
}

bool posix_write_at(int descriptor, uint64_t offset, struct bytes bytes) {
    while (bytes.size) {
        ssize_t written = pwrite(descriptor, bytes.data, bytes.size, (off_t)offset);
        if (written < 0 && errno != EINTR)
            return false;
        offset += (uint64_t)MAX(written, 0);
        bytes = bytes_from(bytes, (uint64_t)MAX(written, 0));
    }
    return true;
}

bool file_write(const char *path, struct bytes content, struct error *error) {
    /* Truncating instead would make ext4 write the content out, and the next call wait for that. */
    unlink(path);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "create", path);
    bool written = posix_write_at(descriptor, 0, content) || FAIL_ERRNO(error, "write", path);
    if (close(descriptor) != 0 && written)
        return FAIL_ERRNO(error, "write", path);
    return written;
}

void file_remove(const char *path) {
    unlink(path);
}

bool file_delete(const char *path, struct error *error) {
    return unlink(path) == 0 || errno == ENOENT ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "check the permissions", "cannot remove %s: %s",
                     path, strerror(errno));
}

bool file_link(const char *existing, const char *path) {
    return linkat(AT_FDCWD, existing, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Not every file system has RENAME_NOREPLACE. */
bool file_move(const char *existing, const char *path, struct error *error) {
    bool is_taken = file_link_info(path).kind != FILE_MISSING;
    errno = EEXIST;
    return (!is_taken && rename(existing, path) == 0) || FAIL_ERRNO(error, "create", path);
}

bool file_replace(const char *existing, const char *path) {
    return rename(existing, path) == 0;
}

bool file_system_sync(const char *path, struct error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool synced =
        (descriptor >= 0 && syncfs(descriptor) == 0) || FAIL_ERRNO(error, "write in", path);
    if (descriptor >= 0)
        close(descriptor);
    return synced;
}

void file_touch(const char *path) {
    utimensat(AT_FDCWD, path, NULL, 0);
}

bool directory_read(struct pool *pool, const char *path, directory_entry_list *entries,
                    struct error *error) {
    DIR *directory = opendir(path);
    if (!directory)
        return FAIL_ERRNO(error, "read", path);
    bool listed = true;
    for (const struct dirent *entry; listed && (errno = 0, entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        struct directory_entry found = {path_join(pool, path, entry->d_name, error),
                                        entry->d_type == DT_REG   ? FILE_REGULAR
                                        : entry->d_type == DT_DIR ? FILE_DIRECTORY
                                        : entry->d_type == DT_LNK ? FILE_LINK
                                                                  : FILE_MISSING};
        listed = found.path && VECTOR_PUSH(pool, error, entries, found);
    }
    listed = listed && (errno == 0 || FAIL_ERRNO(error, "read", path));
    closedir(directory);
    return listed;
}

void directory_remove_if_empty(const char *path) {
    rmdir(path);
}

bool directory_create_one(const char *path, struct error *error) {
    return mkdir(path, 0777) == 0 || FAIL_ERRNO(error, "create the directory", path);
}

bool directory_create_private(const char *path, struct error *error) {
    return mkdir(path, 0700) == 0 || (errno == EEXIST && file_info(path).kind == FILE_DIRECTORY) ||
           FAIL_ERRNO(error, "create the directory", path);
}

void directory_close_to_others(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & 077) &&
        !(status.st_mode & (S_ISGID | S_ISVTX)))
        chmod(path, status.st_mode & 0700);
}

mode_t posix_take_group(int descriptor, const struct stat *directory) {
    mode_t mode = directory->st_mode & 07777;
    /* A group's rights must not pass to another. */
    if (fchown(descriptor, (uid_t)-1, directory->st_gid) != 0)
        mode &= ~(mode_t)(S_ISGID | S_IRWXG) | (mode & S_IRWXO) << 3;
    return mode;
}

/* By descriptor, since another user may put a link in its place. */
static void take_permissions_of_parent(const char *path, bool is_guarded) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0)
        return;
    struct stat parent;
    if (fstatat(descriptor, "..", &parent, 0) == 0) {
        mode_t mode = posix_take_group(descriptor, &parent);
        fchmod(descriptor, is_guarded && mode & S_ISVTX ? mode & 02755 : mode);
    }
    close(descriptor);
}

bool directory_create_shared(const char *path, struct error *error) {
    if (!directory_create_one(path, error) && file_info(path).kind != FILE_DIRECTORY)
        return false;
    /* Also one that exists, since whoever has just made it may not have come this far. */
    take_permissions_of_parent(path, false);
    return true;
}

bool directory_create_guarded(const char *path, struct error *error) {
    if (!directory_create_one(path, error))
        return file_info(path).kind == FILE_DIRECTORY;
    take_permissions_of_parent(path, true);
    return true;
}

bool directory_free_space(const char *path, uint64_t *size) {
    struct statvfs status;
    if (statvfs(path, &status) != 0 || status.f_blocks == 0)
        return false;
    *size = (geteuid() == 0 ? status.f_bfree : status.f_bavail) * status.f_frsize;
    return true;
}

intptr_t directory_lock(const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (descriptor >= 0 && flock(descriptor, LOCK_EX) != 0 && errno == EINTR)
        continue;
    return descriptor;
}

void directory_unlock(intptr_t lock) {
    if (lock >= 0)
        close((int)lock);
}

/* NFS locks only a file that is open for writing. A file system without locks, such as Lustre
 * without its option, refuses at once. */
bool file_lock(const char *path, intptr_t *lock, struct error *error) {
    char parent[PATH_MAX];
    struct stat directory;
    int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "lock", path);
    snprintf(parent, sizeof parent, "%.*s", (int)(path_name(path) - path), path);
    if (stat(parent, &directory) == 0)
        fchmod(descriptor, posix_take_group(descriptor, &directory) & 0666);
    while (flock(descriptor, LOCK_EX) != 0 && errno == EINTR)
        continue;
    *lock = descriptor;
    return true;
}

void file_unlock(intptr_t lock) {
    close((int)lock);
}

bool directory_may_be_written(const char *path) {
    return access(path, W_OK | X_OK) == 0;
}
