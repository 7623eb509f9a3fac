/* A sidecar store, on disk or in an image. */
#ifndef SIDECAR_SIDECAR_H
#define SIDECAR_SIDECAR_H

#include "base/blob.h"
#include "base/table.h"
#include "sidecar/format.h"

/* Of the one that lies in the root of an environment or directory. */
#define SIDECAR_DIRECTORY "fatpatch-sidecar"
#define SIDECAR_LOCK SIDECAR_DATA "/lock"
#define SIDECAR_ROOTS SIDECAR_DATA "/roots"
#define SIDECAR_NEEDS SIDECAR_DATA "/needs"
#define SIDECAR_SBOMS SIDECAR_DATA "/sboms"
#define SIDECAR_MANIFEST_ENDING ".toml"

struct sidecar;

struct new_file {
    const char *path;
    struct barrier barrier; /* It takes the store's permissions, as far as this allows. */
    bool is_renewed; /* Even if it has that content already, since its permissions may differ. */
    bool must_last;  /* Its loss in a power cut would not be noticed, or would cost more. */
};

/* How a store's files are reached. */
struct sidecar_files {
    /* Adds the paths in a directory, sorted. One that is missing has none. */
    bool (*list)(const struct sidecar *sidecar, struct pool *pool, const char *directory,
                 string_list *paths, struct error *error);
    /* Sets NULL for what is missing, is no regular file, or may not be read. */
    bool (*read)(const struct sidecar *sidecar, const char *path, struct blob **content,
                 struct error *error);
    struct draft *(*begin)(struct sidecar *sidecar, struct error *error);
    bool (*publish)(struct sidecar *sidecar, struct draft *draft, struct new_file file,
                    struct error *error);
    bool (*remove)(struct sidecar *sidecar, const char *path, struct error *error);
};

struct sidecar {
    const char *path;
    const char *root; /* Its parent. In an image that is empty, or ends in a slash. */
    struct pool *pool;
    const struct sidecar_files *files;
    void *state; /* Of `files`. */
    bool is_in_image;
    bool is_of_root; /* It is its parent's own, and was not named. */
    bool may_be_written;
    bool is_public;    /* It is on disk, and all may read it. */
    const char *place; /* From file_find_place, if it is on disk. */

    bool is_used; /* It has a root. */
    /* Of version 1, until they are migrated. */
    VECTOR(struct old_entry *) entries;
    struct table old_packs;  /* From a key to a `struct old_pack`. */
    struct table old_shapes; /* From a layout to a `struct old_shape`. */

    bool needs_renewal; /* Its library is for version 1, and this build has one for its place. */
    bool lacks_hook;    /* Its root's Python will not load it. */
    bool has_garbage;   /* It may hold what no root reaches. */
    bool is_activated;  /* In this run. */
    bool is_explained;  /* The user has been told how to use it. */
};

/* The caller has set all before `is_used`. It need not exist. entries_read comes next. */
bool sidecar_open(struct sidecar *sidecar, struct error *error);
/* Whether the directory is a store of any version. */
bool sidecar_find_at(const char *directory, bool *is_there, struct error *error);

/* Lists a directory by its path from the store. */
bool sidecar_list(const struct sidecar *sidecar, struct pool *pool, const char *inner,
                  string_list *paths, struct error *error);
/* The same for only the files that are named by a root's hash and this ending. */
bool sidecar_list_by_root(const struct sidecar *sidecar, struct pool *pool, const char *inner,
                          const char *ending, string_list *paths, struct error *error);
/* A file that has this content already is left, since it may be in use. */
bool sidecar_put(struct sidecar *sidecar, struct new_file file, struct bytes content,
                 struct error *error);

/* What was read in full need not be read again while this holds. */
struct sidecar_stamp {
    uint64_t hash; /* Of a shape or a pack. */
    struct file_info file;
    struct sidecar_hash key;
};

bool sidecar_stamp(struct sidecar *sidecar, struct sidecar_stamp stamp, struct error *error);

#endif
