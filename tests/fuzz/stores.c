/* The readers of a sidecar store, in libfatbin and in the sidecar library. Whoever can write to a
 * store can make its hashes true, so these go past them. */
#include "base/text.h"
#include "deliver/manifest.h"
#include "formats/image/preloads.h"
#include "fuzz.h"
#include "sidecar/entries.h"
#include "sidecar/loader_cache.h"
#include "sidecar/preload.h"

static uint8_t *aligned_copy(struct pool *pool, struct bytes data, struct error *error) {
    uint8_t *copy = pool_alloc(pool, data.size, 1, error);
    REQUIRE(copy, error);
    if (data.size)
        memcpy(copy, data.data, data.size);
    return copy;
}

/* A store whose only file is its `state`. */
static bool list_one(const struct sidecar *store, struct pool *pool, const char *directory,
                     string_list *paths, struct error *error) {
    return strcmp(directory, store->path) != 0 ||
           VECTOR_PUSH(pool, error, paths, "/store/0000000000000000-0000000000000000.entry");
}

static bool read_one(const struct sidecar *store, const char *path, struct blob **content,
                     struct error *error) {
    (void)error;
    *content = text_ends_with(path, ".entry") ? blob_hold(store->state) : NULL;
    return true;
}

/* The header's fields are those of docs/internals/formats.md. */
static void mend_checksum(uint8_t *entry, size_t size) {
    if (size < 56)
        return;
    uint64_t end = 56 + load64(entry + 32) * 80 + load64(entry + 40) * 8 + load64(entry + 48);
    if (end < 56 || end > size)
        return;
    uint64_t checksum = sidecar_hash(entry + 16, end - 16).low;
    memcpy(entry + 8, &checksum, sizeof checksum);
}

void fuzz_sidecar_entry(struct pool *pool, struct bytes data, struct error *error) {
    static const struct sidecar_files files = {.list = list_one, .read = read_one};
    uint8_t *copy = aligned_copy(pool, data, error);
    mend_checksum(copy, data.size);
    struct blob *content = blob_copy(bytes_of(copy, data.size), error);
    struct sidecar store = {"/store", "/", pool, &files, content, .is_in_image = true};
    manifest_list manifests = {0};
    REQUIRE(content && entries_read(&store, error) && store.entries.count == 1, error);
    REQUIRE(manifest_read_all(pool, &store, &manifests, error), error);
    FOR_EACH (old, &store.entries.items[0]->packs) {
        struct packs packs;
        REQUIRE(packs_open(&store, (*old)->key, (*old)->module_count, &packs, error), error);
        REQUIRE(packs.sound.count || packs.damaged.count, error);
        packs_close(&packs);
    }
    blob_release(&content);
}

void fuzz_sidecar_pack(struct pool *pool, struct bytes data, struct error *error) {
    const struct sidecar_pack *copy = (const void *)aligned_copy(pool, data, error);
    struct sidecar_hash key = data.size < sizeof *copy ? (struct sidecar_hash){0} : copy->key;
    struct blob content = {.bytes = bytes_of(copy, data.size)};
    struct pack pack = {0};
    bool is_sound = pack_read(&pack, &content, key);
    const struct sidecar_pack *checked = sidecar_pack_check(copy, data.size, key);
    REQUIRE(checked || !is_sound, error);
    if (checked)
        fuzz_merge(checked, error);
}

void fuzz_sidecar_shape(struct pool *pool, struct bytes data, struct error *error) {
    const char *name =
        pool_format(pool, error, SIDECAR_NUMBER, sidecar_hash(data.data, data.size).low);
    const char *text = pool_copy(pool, data, error);
    struct sidecar_hash key;
    unsigned driver;
    REQUIRE(name && text, error);
    size_t count = sidecar_shape_check(data.data, data.size, name);
    REQUIRE(!count || count * sizeof(struct sidecar_wrapper) == data.size, error);
    /* The same bytes as a stamp, and as a pack's name. */
    if (sidecar_read_key(text, &key))
        REQUIRE(text_starts_with(text, sidecar_key_text(key).text), error);
    if (sidecar_read_pack_name(text, &driver, &key.low))
        REQUIRE(text_ends_with(text, SIDECAR_PACK_ENDING), error);
}

void fuzz_manifest(struct pool *pool, struct bytes data, struct error *error) {
    struct manifest manifest = {.name = "manifest"};
    REQUIRE(manifest_parse(pool, data, &manifest, error), error);
    REQUIRE(manifest.is_damaged == !manifest.root, error);
    FOR_EACH (file, &manifest.files) {
        REQUIRE(manifest_find(&manifest, file->path) == file, error);
        REQUIRE(stored_files_need_the_same(file, file), error);
        stored_file_driver(file);
    }
}

void fuzz_preloads(struct pool *pool, struct bytes data, struct error *error) {
    static const char word[] = "/" SIDECAR_DIRECTORY PRELOAD_PATH("x86_64");
    struct bytes text = data;
    REQUIRE(preloads_edit_list(pool, &text, SIDECAR_DIRECTORY, word, error), error);
    REQUIRE(preloads_name(text, SIDECAR_DIRECTORY), error);
    const char *variable =
        pool_format(pool, error, PRELOAD_VARIABLE "%s", pool_copy(pool, data, error));
    REQUIRE(variable && preloads_edit_variable(pool, &variable, SIDECAR_DIRECTORY, word, error),
            error);
    REQUIRE(strstr(variable, word) && preloads_strip_variable(pool, &variable, error), error);
}

void fuzz_loader_cache(struct pool *pool, struct bytes data, struct error *error) {
    const char *cache = (const char *)aligned_copy(pool, data, error);
    const char *path = loader_cache_find(cache, data.size, "libc.so.6");
    REQUIRE(!path || strlen(path) < data.size, error);
}
