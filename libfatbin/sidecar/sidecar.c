#include "sidecar/sidecar.h"

#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>

bool sidecar_is_stamp_of(const char *path, const char *entry) {
    if (!text_starts_with(path, entry) || path[strlen(entry)] != '.')
        return false;
    const char *numbers = path + strlen(entry) + 1;
    return strchr(numbers, '-') && !numbers[strspn(numbers, "0123456789-")];
}

const char *sidecar_name_stamp(struct pool *pool, const char *entry, uint64_t size,
                               const struct file_info *file, struct error *error) {
    bool is_needed = file && size > SIDECAR_ALWAYS_COMPARED_SIZE;
    return pool_format(pool, error, SIDECAR_STAMP_NAME, entry, size, is_needed ? file->inode : 0,
                       is_needed ? file->changed_ns : 0);
}

bool sidecar_add_entry(struct pool *pool, struct sidecar *sidecar, const char *path,
                       struct mapping content, struct error *error) {
    if (!VECTOR_PUSH(pool, error, &sidecar->files, (struct entry_file){path, .content = content}))
        return false;
    struct entry_file *file = &sidecar->files.items[sidecar->files.count - 1];
    struct bytes bytes = content.bytes;
    size_t version = strlen(SIDECAR_MAGIC) - 1;
    file->entry = sidecar_entry_check(bytes.data, bytes.size);
    file->is_damaged =
        !file->entry &&
        !(bytes.size > version && bytes_start_with(bytes, bytes_of(SIDECAR_MAGIC, version)) &&
          bytes.data[version] > SIDECAR_MAGIC[version]);
    const char *source = file->entry ? sidecar_path(file->entry) : NULL;
    return !source || (file->source = path_root_length(source)
                                          ? pool_copy(pool, bytes_of_text(source), error)
                                          : path_join(pool, sidecar->root, source, error));
}

/* One that is private to another user, or of a later version, is not ours to judge. */
static bool add_file(struct pool *pool, struct sidecar *sidecar, const char *path,
                     struct error *error) {
    struct mapping content;
    struct error ignored;
    size_t count = sidecar->files.count;
    if (!file_may_be_read(path) || !file_map(path, &content, &ignored))
        return VECTOR_PUSH(pool, error, &sidecar->files, (struct entry_file){.path = path});
    bool added = sidecar_add_entry(pool, sidecar, path, content, error);
    if (sidecar->files.count == count)
        file_unmap(&content);
    return added;
}

bool sidecar_open(struct pool *pool, struct sidecar *sidecar, struct error *error) {
    string_list paths = {0};
    bool opened = (sidecar->root = path_parent(pool, sidecar->path, error)) &&
                  (file_info(sidecar->path).kind == FILE_MISSING ||
                   directory_list(pool, sidecar->path, &paths, error));
    FOR_EACH (path, &paths)
        opened = opened && (sidecar_is_entry_name(path_name(*path))
                                ? add_file(pool, sidecar, *path, error)
                                : VECTOR_PUSH(pool, error, &sidecar->stamps, *path));
    return opened;
}

bool sidecar_has_stamp(const struct sidecar *sidecar, const struct entry_file *file,
                       uint64_t size) {
    FOR_EACH (stamp, &sidecar->stamps) {
        size_t length = strlen(file->path);
        if (sidecar_is_stamp_of(*stamp, file->path) &&
            strtoull(*stamp + length + 1, NULL, 10) == size)
            return true;
    }
    return false;
}

/* Its stamps go with it. */
static bool delete_entry(const struct sidecar *sidecar, const char *path, struct error *error) {
    struct pool pool = {0};
    string_list paths = {0};
    bool deleted = directory_list(&pool, sidecar->path, &paths, error);
    FOR_EACH (each, &paths) {
        struct file_info info =
            sidecar_is_stamp_of(*each, path) ? file_link_info(*each) : (struct file_info){0};
        if (deleted && info.kind == FILE_REGULAR && !info.size)
            deleted = file_delete(*each, error);
    }
    pool_free(&pool);
    return deleted && file_delete(path, error);
}

bool sidecar_close(struct sidecar *sidecar, bool *is_empty, struct error *error) {
    bool closed = true;
    *is_empty = !sidecar->has_gained;
    FOR_EACH (file, &sidecar->files) {
        bool goes = file->is_unwanted && !file->users;
        file_unmap(&file->content);
        closed = closed && (!goes || delete_entry(sidecar, file->path, error));
        *is_empty &= goes;
    }
    return closed;
}

const char *sidecar_name_source(const struct sidecar *sidecar, const char *path) {
    if (sidecar->is_in_image)
        return path + strlen(sidecar->root);
    const char *inner = sidecar->is_of_root ? path_beneath(sidecar->root, path) : NULL;
    return inner ? inner : path;
}
