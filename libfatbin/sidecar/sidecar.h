/* A sidecar store on disk: a directory of entries. */
#ifndef SIDECAR_SIDECAR_H
#define SIDECAR_SIDECAR_H

#include "base/file.h"
#include "sidecar/format.h"

/* Of the one that lies in the root of an environment or directory. */
#define SIDECAR_DIRECTORY "fatpatch-sidecar"

struct entry_file {
    const char *path;
    const char *source; /* The file that it was made from, as an absolute path; NULL if it cannot be
                           read. */
    struct mapping content;
    const struct sidecar_entry *entry; /* NULL if it cannot be read. */
    bool is_damaged;
    size_t users;     /* The binaries that it serves. */
    bool is_unwanted; /* It goes at the end of the run, unless it has a user by then. */
};

struct sidecar {
    const char *path;
    const char *root; /* Its parent. In an image that is empty, or ends in a slash. */
    bool is_in_image; /* Its entries are then members, and not mapped. */
    bool is_of_root;  /* So that the root's Python is to load it. */
    VECTOR(struct entry_file) files;
    string_list stamps;
    bool may_be_written;
    bool has_gained;
    bool is_explained; /* The user has been told how to use it. */
    bool is_tidied;    /* It goes itself if no entry stays. */
};

/* Sets `root`, and maps the entries. It need not exist. */
bool sidecar_open(struct pool *pool, struct sidecar *sidecar, struct error *error);
bool sidecar_add_entry(struct pool *pool, struct sidecar *sidecar, const char *path,
                       struct mapping content, struct error *error);
/* Deletes the unwanted entries. Sets *is_empty if none stays. */
bool sidecar_close(struct sidecar *sidecar, bool *is_empty, struct error *error);

/* Names the stamp for a binary of this size. `file` is NULL unless the binary is a file on disk. */
const char *sidecar_name_stamp(struct pool *pool, const char *entry, uint64_t size,
                               const struct file_info *file, struct error *error);
/* It goes by the name alone. A stamp is also empty. */
bool sidecar_is_stamp_of(const char *path, const char *entry);
/* Whether the entry was ever stamped for a file of this size. */
bool sidecar_has_stamp(const struct sidecar *sidecar, const struct entry_file *file, uint64_t size);
/* What an entry records of the file at this real path. */
const char *sidecar_name_source(const struct sidecar *sidecar, const char *path);

#endif
