#include "commands/mirror/seal.h"

#include "base/path.h"

#define SEAL_NAME STATE_FOLDER "/indexed"

bool seal_open(struct seal *seal, struct mirror_directory *output, struct error *error) {
    struct pool *pool = &output->state.pool;
    const char *path = path_join(pool, output->root, SEAL_NAME, error);
    struct bytes old = {0};
    *seal = (struct seal){output, .hashes = {.pool = pool, .error = error}};
    if (!path || (file_info(path).kind == FILE_REGULAR && !file_read(pool, path, &old, error)))
        return false;
    for (; old.size >= DIGEST_SIZE; old = bytes_from(old, DIGEST_SIZE)) {
        if (!table_put(pool, &seal->known, bytes_of(old.data, DIGEST_SIZE), seal, error))
            return false;
    }
    return true;
}

struct sealed seal_start(void) {
    struct sealed index = {.sources = hasher_start()};
    hasher_add_field(&index.sources, bytes_of_text(FATBIN_VERSION));
    return index;
}

void seal_add_package(struct sealed *index, const struct mirrored *package) {
    for (size_t form = 0; form < COUNT_OF(package->records); form++)
        hasher_add_field(&index->sources, package->records[form]);
    FOR_EACH (file, &package->revisions) {
        const int64_t facts[] = {package->listing, file->is_present, file->has_metadata,
                                 file->published, file->cuda_major};
        hasher_add_field(&index->sources, bytes_of_text(file->name));
        hasher_add(&index->sources, bytes_of(facts, sizeof facts));
    }
}

static bool hash_index(const struct seal *seal, const struct sealed *index, struct digest *digest,
                       struct error *error) {
    struct hasher hasher = index->sources;
    struct pool pool = {0};
    FOR_EACH (name, &index->files) {
        const char *path = path_join(&pool, seal->output->root, *name, error);
        if (!path)
            return false;
        struct stamp stamp = stamp_of(file_info(path));
        hasher_add(&hasher, bytes_of(&stamp, sizeof stamp));
        pool_free(&pool);
    }
    *digest = hasher_finish(&hasher);
    return true;
}

bool seal_keep(struct seal *seal, const struct sealed *index, bool *is_current,
               struct error *error) {
    struct digest digest;
    if (!hash_index(seal, index, &digest, error))
        return false;
    *is_current = table_get(&seal->known, digest_bytes(&digest)) != NULL;
    if (*is_current)
        buffer_append(&seal->hashes, digest_bytes(&digest));
    return !seal->hashes.failed;
}

bool seal_add(struct seal *seal, const struct sealed *index, struct error *error) {
    struct digest digest;
    if (!hash_index(seal, index, &digest, error))
        return false;
    buffer_append(&seal->hashes, digest_bytes(&digest));
    return !seal->hashes.failed;
}

bool seal_write(struct seal *seal, struct error *error) {
    return mirror_sync(seal->output, error) &&
           mirror_write(seal->output, SEAL_NAME, buffer_bytes(&seal->hashes), error);
}
