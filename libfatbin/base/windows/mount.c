#include "base/mount.h"

#include "base/file.h"
#include "base/path.h"

/* Windows lets nobody delete a file that a program has mapped, on any machine. */
bool mount_find(struct pool *pool, const char *path, struct mount *mount, struct error *error) {
    const char *point = pool_copy(pool, bytes_of(path, path_root_length(path)), error);
    *mount = (struct mount){point, file_info(path).device, false};
    return point != NULL;
}
