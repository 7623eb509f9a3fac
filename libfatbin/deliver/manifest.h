/* A root is an environment or a path that uses a store. Its manifest says what it asked for, and
 * which of the store's files it needs. Whatever no root needs is garbage. */
#ifndef DELIVER_MANIFEST_H
#define DELIVER_MANIFEST_H

#include "decide/requests.h"
#include "sidecar/packs.h"

/* The path of the root that is the store's parent, wherever that is moved. */
#define OWN_ROOT "."

typedef VECTOR(struct sidecar_cubin) cubin_list;

struct stored_file {
    const char *path;   /* From the root where it lies under that, and "." for the root itself. */
    const char *sha256; /* These two are of the file before any patch. It may be NULL. */
    uint64_t size;
    cubin_list cubins;  /* Each architecture and ptxas that the root was given. */
    string_list shapes; /* "LAYOUT/SHAPE" */
    string_list keys;
};

struct manifest {
    const char *name; /* Its own path. */
    bool is_there;
    bool is_damaged; /* Or it may not be read. All else is then empty. */
    bool is_private; /* It is closed to this user, and manifest_read_needs stands in for it. */

    const char *root;
    const char *mount; /* These two tell a root that is gone from one that is not mounted. */
    const char *file_system;
    const char *written;
    struct requests requests;
    VECTOR(struct stored_file) files; /* By path. */
};

typedef VECTOR(struct manifest) manifest_list;

/* A root that the store does not know has an empty one. Entries of version 1 count too. */
bool manifest_read(struct pool *pool, struct sidecar *store, const char *root,
                   struct manifest *manifest, struct error *error);
/* By their roots. */
bool manifest_read_all(struct pool *pool, struct sidecar *store, manifest_list *manifests,
                       struct error *error);
/* Sets `is_damaged` for text that is no manifest. Fails only for want of memory. */
bool manifest_parse(struct pool *pool, struct bytes text, struct manifest *manifest,
                    struct error *error);
/* Of a private one, what all may know: its files, with nothing but their cubins, shapes and keys.
 */
bool manifest_read_needs(struct pool *pool, const struct sidecar *store, struct manifest *manifest,
                         struct error *error);
/* Sets what keeps the paths that it names from some of the store's users. */
bool manifest_find_barrier(struct pool *pool, const struct sidecar *store,
                           const struct manifest *manifest, struct barrier *barrier,
                           struct error *error);
/* Sets whether it has to be closed to others, or opened to them, since it was written. */
bool manifest_find_if_privacy_changed(struct pool *pool, const struct sidecar *store,
                                      const struct manifest *manifest, bool *changed,
                                      struct error *error);
/* These two need the store's lock. */
bool manifest_write(struct pool *pool, struct sidecar *store, struct manifest *manifest,
                    struct barrier barrier, int64_t source_date, struct error *error);
bool manifest_remove(struct sidecar *store, const struct manifest *manifest, struct error *error);

/* An environment's own store has them in fatpatch.toml, and nothing repeats an image's. */
bool manifest_keeps_requests(const struct sidecar *store, const struct manifest *manifest);
/* The file with that path, or NULL. */
struct stored_file *manifest_find(const struct manifest *manifest, const char *path);
/* Sorts the files, joins those of one path, and drops what is listed twice. */
bool manifest_tidy(struct pool *pool, struct manifest *manifest, struct error *error);
bool stored_file_join(struct pool *pool, struct stored_file *file, const struct stored_file *more,
                      struct error *error);
/* These two are for tidy files. The second compares what keeps the store's files alive. */
bool stored_file_has_keys_of(const struct stored_file *file, const struct stored_file *other);
bool stored_files_need_the_same(const struct stored_file *a, const struct stored_file *b);
unsigned stored_file_driver(const struct stored_file *file);

const char *stored_shape(struct pool *pool, uint64_t layout, uint64_t shape, struct error *error);
const char *stored_key(struct pool *pool, struct sidecar_hash key, struct error *error);

/* Where the root is, and where a file of it is. In an image they start at its root. */
const char *manifest_root_path(const struct sidecar *store, const struct manifest *manifest);
const char *manifest_file_path(struct pool *pool, const struct sidecar *store,
                               const struct manifest *manifest, const struct stored_file *file,
                               struct error *error);
/* The reverse of that. */
const char *manifest_name_file(const char *root_path, const char *path);

enum root_state {
    ROOT_PRESENT,
    ROOT_GONE,
    ROOT_OUT_OF_REACH, /* Its file system is not mounted here, or this user may not look. */
};

bool manifest_find_state(struct pool *pool, const struct sidecar *store,
                         const struct manifest *manifest, enum root_state *state,
                         struct error *error);
/* It does not count as gone where a directory on the way may not be entered. */
bool path_find_if_gone(struct pool *pool, const char *path, bool *is_gone, struct error *error);

#endif
