#include "sidecar/disk.h"

#include "base/mount.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/text.h"
#include "sidecar/entries.h"

#include <stdlib.h>
#include <time.h>

#define TRASH SIDECAR_DATA "/trash"

/* Few clusters let a job run for longer. */
enum {
    TRASH_SECONDS = 30 * 24 * 60 * 60
};

struct disk {
    const char *data;
    const char *trash;
    intptr_t lock;
    bool is_prepared;
    bool is_remote;
};

/* Another run may remove a directory or a file at any time. */
static bool list(const struct sidecar *sidecar, struct pool *pool, const char *directory,
                 string_list *paths, struct error *error) {
    (void)sidecar;
    return file_info(directory).kind != FILE_DIRECTORY ||
           directory_list(pool, directory, paths, error) ||
           file_info(directory).kind == FILE_MISSING;
}

static bool read(const struct sidecar *sidecar, const char *path, struct blob **content,
                 struct error *error) {
    (void)sidecar;
    *content = NULL;
    if (file_info(path).kind != FILE_REGULAR || !file_may_be_read(path))
        return true;
    *content = blob_of_file(path, error);
    return *content || file_info(path).kind == FILE_MISSING;
}

/* Each directory from the store's down to the file's takes the permissions of its parent. */
static bool make_parents(const struct sidecar *sidecar, const char *path, struct error *error) {
    struct pool pool = {0};
    char *prefix = pool_copy(&pool, bytes_of_text(path), error);
    bool made = prefix != NULL;
    for (size_t end = strlen(sidecar->path) + 1; made && path[end]; end++) {
        if (path[end] != '/')
            continue;
        prefix[end] = 0;
        made = directory_create_shared(prefix, error);
        prefix[end] = '/';
    }
    pool_free(&pool);
    return made;
}

static bool prepare(struct sidecar *sidecar, struct error *error) {
    struct disk *disk = sidecar->state;
    struct mount mount;
    if (disk->is_prepared)
        return true;
    if (!directory_create(sidecar->root, error) || !directory_create_guarded(sidecar->path, error))
        return false;
    /* A process makes stamps, but no directory. */
    const char *stamp = path_join(sidecar->pool, sidecar->path, SIDECAR_STAMPS "/stamp", error);
    if (!stamp || !make_parents(sidecar, stamp, error))
        return false;
    const char *real = path_resolve(sidecar->pool, sidecar->path, error);
    if (!real || !mount_find(sidecar->pool, real, &mount, error))
        return false;
    scratch_remove_leftovers(disk->data);
    sidecar->is_public = file_is_public(sidecar->path);
    disk->is_remote = mount.is_remote;
    disk->is_prepared = true;
    return true;
}

/* All drafts lie in one directory, so that those of a killed run are found. */
static struct draft *begin(struct sidecar *sidecar, struct error *error) {
    const struct disk *disk = sidecar->state;
    return prepare(sidecar, error) ? draft_create_for(DRAFT_SHARED, disk->data, error) : NULL;
}

static bool may_be_mapped(const char *path) {
    return text_ends_with(path, SIDECAR_PACK_ENDING) || text_ends_with(path, ".entry") ||
           text_ends_with(path, ".so") || text_ends_with(path, ".dll");
}

/* Its name starts with the time at which it may go. */
static const char *name_in_trash(struct pool *pool, const struct sidecar *sidecar, const char *path,
                                 struct error *error) {
    const struct disk *disk = sidecar->state;
    const char *name = pool_format(pool, error, "%s/" SIDECAR_NUMBER "-%" PRIu64, disk->trash,
                                   (uint64_t)time(NULL) + TRASH_SECONDS, file_info(path).inode);
    return name && make_parents(sidecar, name, error) ? name : NULL;
}

/* NFS ends a program that has mapped a file which another machine deletes, and Windows refuses to
 * delete it. Both let it be renamed. */
static bool move_to_trash(const struct sidecar *sidecar, const char *path, struct error *error) {
    struct pool pool = {0};
    const char *name = name_in_trash(&pool, sidecar, path, error);
    bool moved = name && file_move(path, name, error);
    pool_free(&pool);
    return moved;
}

static bool keep_in_trash(const struct sidecar *sidecar, const char *path, struct error *error) {
    struct pool pool = {0};
    const char *name = name_in_trash(&pool, sidecar, path, error);
    if (name)
        file_link(path, name);
    pool_free(&pool);
    return name != NULL;
}

static bool publish(struct sidecar *sidecar, struct draft *draft, struct new_file file,
                    struct error *error) {
    const struct disk *disk = sidecar->state;
    if (file.must_last && !draft_sync(draft, error))
        return false;
    bool replaces_mapped =
        disk->is_remote && may_be_mapped(file.path) && file_info(file.path).kind == FILE_REGULAR;
    if (replaces_mapped && !keep_in_trash(sidecar, file.path, error))
        return false;
    return make_parents(sidecar, file.path, error) && draft_publish(draft, file.path, error);
}

static bool remove_file(struct sidecar *sidecar, const char *path, struct error *error) {
    const struct disk *disk = sidecar->state;
    if (file_link_info(path).kind != FILE_REGULAR)
        return true;
    bool is_deleted = !(disk->is_remote && may_be_mapped(path)) && file_delete(path, error);
    return is_deleted || (may_be_mapped(path) && move_to_trash(sidecar, path, error));
}

struct sidecar *disk_open(struct pool *pool, const char *path, bool is_of_root,
                          struct error *error) {
    static const struct sidecar_files files = {list, read, begin, publish, remove_file};
    struct sidecar *sidecar = POOL_NEW(pool, struct sidecar, 1, error);
    struct disk *disk = POOL_NEW(pool, struct disk, 1, error);
    char *kept = pool_copy(pool, bytes_of_text(path), error);
    if (!sidecar || !disk || !kept)
        return NULL;
    while (strlen(kept) > path_root_length(kept) && path_ends_in_separator(kept))
        kept[strlen(kept) - 1] = 0;
    *sidecar = (struct sidecar){kept,
                                path_parent(pool, kept, error),
                                pool,
                                &files,
                                disk,
                                .is_of_root = is_of_root,
                                .may_be_written = directory_may_be_written(kept),
                                .is_public = file_is_public(kept),
                                .place = file_find_place(pool, kept, error)};
    disk->data = path_join(pool, kept, SIDECAR_DATA, error);
    disk->trash = path_join(pool, kept, TRASH, error);
    if (!sidecar->root || !sidecar->place || !disk->data || !disk->trash)
        return NULL;
    return sidecar_open(sidecar, error) && entries_read(sidecar, error) ? sidecar : NULL;
}

bool disk_lock(struct sidecar *sidecar, struct error *error) {
    struct disk *disk = sidecar->state;
    if (sidecar->is_in_image)
        return true;
    const char *path = path_join(sidecar->pool, sidecar->path, SIDECAR_LOCK, error);
    return path && prepare(sidecar, error) && file_lock(path, &disk->lock, error);
}

void disk_unlock(struct sidecar *sidecar) {
    const struct disk *disk = sidecar->state;
    if (!sidecar->is_in_image)
        file_unlock(disk->lock);
}

static bool remove_empty_directories(const struct sidecar *sidecar, struct error *error) {
    static const char *const globs[] = {SIDECAR_PACKS "/*/*", SIDECAR_PACKS "/*", SIDECAR_PACKS,
                                        SIDECAR_LAYOUTS "/*", SIDECAR_LAYOUTS,    SIDECAR_ROOTS,
                                        SIDECAR_NEEDS,        SIDECAR_SBOMS,      TRASH};
    struct pool pool = {0};
    bool listed = true;
    for (size_t i = 0; listed && i < COUNT_OF(globs); i++) {
        string_list paths = {0};
        listed = path_expand(&pool, sidecar->path, globs[i], &paths, error);
        FOR_EACH (path, &paths)
            directory_remove_if_empty(*path);
    }
    pool_free(&pool);
    return listed;
}

bool disk_tidy(struct sidecar *sidecar, struct error *error) {
    const struct disk *disk = sidecar->state;
    struct pool pool = {0};
    string_list paths = {0};
    if (sidecar->is_in_image)
        return true;
    bool listed = list(sidecar, &pool, disk->trash, &paths, error);
    FOR_EACH (path, &paths) {
        uint64_t end;
        if (!sidecar_read_number(path_name(*path), &end))
            continue;
        if (!disk->is_remote || end < (uint64_t)time(NULL))
            file_remove(*path);
    }
    pool_free(&pool);
    return listed && remove_empty_directories(sidecar, error);
}

bool disk_remove(struct sidecar *sidecar, struct error *error) {
    const struct disk *disk = sidecar->state;
    const char *lock = path_join(sidecar->pool, sidecar->path, SIDECAR_LOCK, error);
    const char *stamps = path_join(sidecar->pool, sidecar->path, SIDECAR_STAMPS, error);
    if (!lock || !stamps || !file_delete(lock, error))
        return false;
    directory_remove_if_empty(stamps);
    directory_remove_if_empty(disk->data);
    directory_remove_if_empty(sidecar->path);
    return true;
}
