#include "base/mount.h"

#include "base/path.h"
#include "base/posix/posix.h"
#include "base/system.h"
#include "base/text.h"

#include <mntent.h>
#include <stdio.h>
#include <sys/statvfs.h>

/* Lustre and GPFS know which machines have a file open. */
static bool is_remote(const char *type) {
    static const char *const starts[] = {"nfs", "cifs", "smb", "fuse", "9p", "afs", "virtiofs"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (text_starts_with(type, starts[i]))
            return true;
    }
    return false;
}

/* Of two mounts around the path the deeper counts, and of two at one point the later. */
static bool read_table(struct pool *pool, FILE *table, const char *path, struct mount *mount,
                       struct error *error) {
    struct mntent entry;
    char line[8 * KIB];
    while (getmntent_r(table, &entry, line, sizeof line)) {
        bool is_around = path_equal(entry.mnt_dir, path) || path_beneath(entry.mnt_dir, path);
        if (!is_around || strlen(entry.mnt_dir) < strlen(mount->point))
            continue;
        mount->is_remote = is_remote(entry.mnt_type);
        mount->point = pool_copy(pool, bytes_of_text(entry.mnt_dir), error);
        if (!mount->point)
            return false;
    }
    return true;
}

bool mount_find(struct pool *pool, const char *path, struct mount *mount, struct error *error) {
    struct statvfs status;
    const char *name = path_join(pool, system_root(), "proc/self/mounts", error);
    if (!name)
        return false;
    if (statvfs(path, &status) != 0)
        return FAIL_ERRNO(error, "read", path);
    *mount = (struct mount){"/", status.f_fsid, false};
    FILE *table = setmntent(name, "re");
    if (!table)
        return true;
    bool is_read = read_table(pool, table, path, mount, error);
    endmntent(table);
    return is_read;
}
