#include "sidecar/sidecar.h"

#include "base/path.h"
#include "base/text.h"

bool sidecar_list(const struct sidecar *sidecar, struct pool *pool, const char *inner,
                  string_list *paths, struct error *error) {
    const char *directory = path_join(pool, sidecar->path, inner, error);
    return directory && sidecar->files->list(sidecar, pool, directory, paths, error);
}

bool sidecar_list_by_root(const struct sidecar *sidecar, struct pool *pool, const char *inner,
                          const char *ending, string_list *paths, struct error *error) {
    string_list all = {0};
    if (!sidecar_list(sidecar, pool, inner, &all, error))
        return false;
    FOR_EACH (path, &all) {
        const char *name = path_name(*path);
        struct sidecar_hash hash;
        bool is_ours =
            sidecar_read_key(name, &hash) && strcmp(name + SIDECAR_KEY_DIGITS, ending) == 0;
        if (is_ours && !VECTOR_PUSH(pool, error, paths, *path))
            return false;
    }
    return true;
}

bool sidecar_open(struct sidecar *sidecar, struct error *error) {
    struct pool pool = {0};
    string_list manifests = {0};
    bool opened = sidecar_list_by_root(sidecar, &pool, SIDECAR_ROOTS, SIDECAR_MANIFEST_ENDING,
                                       &manifests, error);
    sidecar->is_used = manifests.count > 0;
    pool_free(&pool);
    return opened;
}

bool sidecar_find_at(const char *directory, bool *is_there, struct error *error) {
    static const char *const names[] = {SIDECAR_LOCK, "fatpatch-sidecar-x86_64.so",
                                        "fatpatch-sidecar-aarch64.so",
                                        "fatpatch-sidecar-windows.dll"};
    struct pool pool = {0};
    const char *path = directory;
    *is_there = false;
    for (size_t i = 0; path && i < COUNT_OF(names); i++) {
        path = path_join(&pool, directory, names[i], error);
        *is_there |= path && file_info(path).kind == FILE_REGULAR;
    }
    pool_free(&pool);
    return path != NULL;
}

bool sidecar_put(struct sidecar *sidecar, struct new_file file, struct bytes content,
                 struct error *error) {
    struct blob *old;
    if (!file.path || !sidecar->files->read(sidecar, file.path, &old, error))
        return false;
    bool is_there = old && bytes_equal(old->bytes, content);
    blob_release(&old);
    if (is_there && !file.is_renewed)
        return true;
    struct draft *draft = sidecar->files->begin(sidecar, error);
    bool is_put = draft && draft_restrict(draft, file.barrier, error) &&
                  draft_append(draft, content, error) &&
                  sidecar->files->publish(sidecar, draft, file, error);
    draft_close(draft);
    return is_put;
}

/* A file in an image has no inode yet, and one on Windows no time that could be believed. */
bool sidecar_stamp(struct sidecar *sidecar, struct sidecar_stamp stamp, struct error *error) {
    if (sidecar->is_in_image || !stamp.file.changed_ns)
        return true;
    struct pool pool = {0};
    const char *path = pool_format(&pool, error, SIDECAR_STAMP, sidecar->path, stamp.hash,
                                   stamp.file.size, stamp.file.inode, stamp.file.changed_ns);
    bool stamped = sidecar_put(sidecar, (struct new_file){.path = path},
                               bytes_of_text(sidecar_key_text(stamp.key).text), error);
    pool_free(&pool);
    return stamped;
}
