/* Reading files, and working with directories. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/pool.h"

#define FILE_SPACE_REMEDY                                                                          \
    "free some space there, or choose another place (-o for output, TMPDIR for scratch files)"

enum file_kind {
    FILE_MISSING,
    FILE_REGULAR,
    FILE_DIRECTORY,
    FILE_LINK,
    FILE_OTHER,
};

struct file_info {
    enum file_kind kind;
    bool executable;
    uint64_t size;
    uint64_t device;
    uint64_t inode;
    int64_t modified_ns;
    int64_t changed_ns; /* No program can set it. It is 0 on Windows, which has no such time. */
};

/* What cannot be looked at counts as missing. */
struct file_info file_info(const char *path);
/* The same, but describes a symbolic link itself. */
struct file_info file_link_info(const char *path);

/* False if it is missing, or this user is not allowed to read it. A failure of the machine says
 * neither, and is left for the reading to report. */
bool file_may_be_read(const char *path);

enum audience {
    AUDIENCE_ALL,
    AUDIENCE_GROUP,
    AUDIENCE_OWNER,
};

/* A file or a directory that keeps some users out. A zeroed one keeps out nobody. */
struct barrier {
    const char *path;
    enum audience audience;
    uint32_t group;
};

/* A directory hides content from those who may not pass through it, and names also from those who
 * may not list it. A file hides both from those who may not read it. */
enum secret {
    SECRET_CONTENT,
    SECRET_NAMES,
};

/* By its own permissions alone. It is zeroed if they keep nobody out. */
struct barrier file_barrier(const char *path, enum secret secret);

static inline bool file_is_public(const char *path) {
    return !file_barrier(path, SECRET_NAMES).path;
}

/* The real path, or else that of the nearest directory above it that exists. */
const char *file_find_place(struct pool *pool, const char *path, struct error *error);
/* Narrows the barrier by the path's own, and by those of the directories above it. Those that also
 * guard `place`, which is from file_find_place, do not count. */
bool file_add_barriers(struct pool *pool, const char *path, const char *place, enum secret secret,
                       struct barrier *barrier, struct error *error);

static inline bool file_is_same(struct file_info a, struct file_info b) {
    return a.kind != FILE_MISSING && a.kind == b.kind && a.device == b.device && a.inode == b.inode;
}

static inline bool file_is_unchanged(struct file_info before, struct file_info now) {
    return file_is_same(before, now) && before.size == now.size &&
           before.modified_ns == now.modified_ns;
}

/* A read-only view of a whole file. A zeroed one may be unmapped. */
struct mapping {
    struct bytes bytes;
    struct file_info info;
};

bool file_map(const char *path, struct mapping *mapping, struct error *error);
void file_unmap(struct mapping *mapping);

/* Copies a file that may change or vanish into the pool, with a NUL after it. */
bool file_read(struct pool *pool, const char *path, struct bytes *content, struct error *error);
/* Reads the first bytes with one call, and sets *size to how many. */
bool file_read_start(const char *path, uint8_t *room, size_t *size);
/* For scratch files only: see draft.h for files that matter. */
bool file_write(const char *path, struct bytes content, struct error *error);
void file_remove(const char *path);
/* The same where it matters. A file that is already gone counts as removed. */
bool file_delete(const char *path, struct error *error);
/* Gives a file, or what a symbolic link leads to, a second name. False where the file system
 * cannot, or the name is taken. */
bool file_link(const char *existing, const char *path);
/* Renames it within a file system. Fails if the name is taken, so the caller must keep others from
 * taking it meanwhile. */
bool file_move(const char *existing, const char *path, struct error *error);
/* Renames it over whatever has that name. */
bool file_replace(const char *existing, const char *path);
/* Waits until all that was written to the path's file system would survive a power cut. Windows
 * lets only an administrator ask for that, so there it fails. */
bool file_system_sync(const char *path, struct error *error);
/* Sets its time to now, if that is permitted. */
void file_touch(const char *path);

struct directory_entry {
    const char *path;
    enum file_kind kind; /* Of a link itself. */
};
typedef VECTOR(struct directory_entry) directory_entry_list;

/* Adds its entries, in no order. Their kind is FILE_MISSING where the listing does not tell it. */
bool directory_read(struct pool *pool, const char *path, directory_entry_list *entries,
                    struct error *error);
/* Adds its entries, sorted. */
bool directory_list_entries(struct pool *pool, const char *path, directory_entry_list *entries,
                            struct error *error);
/* Adds the paths of its entries, sorted. */
bool directory_list(struct pool *pool, const char *path, string_list *paths, struct error *error);
/* Fails if it is there already. */
bool directory_create_one(const char *path, struct error *error);
/* Creates the directory and its parents, where they are missing. */
bool directory_create(const char *path, struct error *error);
/* Creates it if it is missing, for this user alone. On Windows it has its parent's permissions. */
bool directory_create_private(const char *path, struct error *error);
/* Closes it to other users, unless its set-group-ID or sticky bit shows that it is meant for them.
 */
void directory_close_to_others(const char *path);
/* Creates it if it is missing, and gives it the permissions of its parent. */
bool directory_create_shared(const char *path, struct error *error);
/* The same for one that is missing, but where all may write to the parent and only its sticky bit
 * parts them, as in /tmp, only the owner may write to this. */
bool directory_create_guarded(const char *path, struct error *error);
void directory_remove_if_empty(const char *path);
bool directory_may_be_written(const char *path);
/* Waits until no other run holds the directory. Where the system cannot lock it, that is at once.
 */
intptr_t directory_lock(const char *path);
void directory_unlock(intptr_t lock);
/* The same between machines too, by a file that it makes with its directory's permissions. */
bool file_lock(const char *path, intptr_t *lock, struct error *error);
void file_unlock(intptr_t lock);
/* False where the file system does not tell. */
bool directory_free_space(const char *path, uint64_t *size);
/* Fails if the directory's file system is known to have less room than this. */
bool directory_check_space(const char *path, uint64_t size, struct error *error);

#endif
