#include "compile/cache.h"

#include "base/draft.h"
#include "base/path.h"
#include "base/system.h"

/* docs/formats.md has the layout. */
#define ENTRY_MAGIC "FPCACHE1"
#define VERSION_DIRECTORY "v1"

bool cache_locate(struct pool *pool, const char *chosen, const char **directory,
                  struct error *error) {
    *directory = chosen ? chosen : system_variable("FATPATCH_CACHE_DIR");
    if (*directory)
        return true;
    const char *base;
    if (!system_cache_directory(pool, &base, error))
        return false;
    return !base || (*directory = path_join(pool, base, "fatpatch", error)) != NULL;
}

static const char *entry_path(struct pool *pool, const char *directory, const struct digest *key,
                              struct error *error) {
    struct digest_text hex = digest_hex(key);
    return pool_format(pool, error, "%s/" VERSION_DIRECTORY "/%.2s/%s", directory, hex.text,
                       hex.text + 2);
}

/* Covers the key, so that an entry under another's name is a miss too. */
static struct digest checksum_of(const struct digest *key, struct cache_value value) {
    struct hasher hasher = hasher_start();
    hasher_add(&hasher, digest_bytes(key));
    hasher_add(&hasher, bytes_of(&value.plain_size, sizeof value.plain_size));
    hasher_add(&hasher, value.compressed);
    return hasher_finish(&hasher);
}

bool cache_load(struct pool *pool, const char *directory, const struct digest *key,
                struct cache_value *value) {
    struct error ignored;
    struct reader entry = {0};
    const char *path = entry_path(pool, directory, key, &ignored);
    if (!path || !file_read(pool, path, &entry.rest, &ignored) ||
        !bytes_equal(reader_take(&entry, strlen(ENTRY_MAGIC)), bytes_of_text(ENTRY_MAGIC)))
        return false;
    struct bytes checksum = reader_take(&entry, sizeof(struct digest));
    value->plain_size = reader_integer(&entry, 8);
    value->compressed = entry.rest;
    return !entry.overrun && digest_is(checksum_of(key, *value), checksum);
}

/* Not synced: an entry that a power cut tears fails its checksum. */
bool cache_store(const char *directory, const struct digest *key, struct cache_value value,
                 struct error *error) {
    struct pool pool = {0};
    struct digest checksum = checksum_of(key, value);
    const char *path = entry_path(&pool, directory, key, error);
    const char *parent = path ? path_parent(&pool, path, error) : NULL;
    struct draft *draft =
        parent && directory_create(parent, error) ? draft_create(parent, error) : NULL;
    bool stored =
        draft && draft_append(draft, bytes_of_text(ENTRY_MAGIC), error) &&
        draft_append(draft, digest_bytes(&checksum), error) &&
        draft_append(draft, bytes_of(&value.plain_size, sizeof value.plain_size), error) &&
        draft_append(draft, value.compressed, error) && draft_publish(draft, path, error);
    draft_close(draft);
    pool_free(&pool);
    return stored;
}
