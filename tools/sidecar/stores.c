#include "stores.h"

#include "memo.h"
#include "recording.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A process may have only so many mappings, so a pack up to this size is copied. */
enum {
    COPIED_SIZE = 256 << 10
};

static _Atomic(const struct store *) newest;

/* Python and the loader may each bring a copy of one store's library. */
void stores_add(const char *directory) {
    for (const struct store *store = newest; store; store = store->earlier) {
        if (strcmp(store->path, directory) == 0)
            return;
    }
    size_t size = strlen(directory) + 1;
    struct store *store = malloc(sizeof *store + size);
    if (!store)
        return;
    memcpy(store->path, directory, size);
    store->earlier = newest;
    while (!atomic_compare_exchange_weak(&newest, &store->earlier, store))
        continue;
    log_line("using the store %s", directory);
}

const struct store *stores_newest(void) {
    return newest;
}

bool store_name_stamp(const struct store *store, uint64_t hash, const void *address,
                      char stamp[PATH_SIZE]) {
    struct identity file;
    return platform_identify(address, &file) &&
           snprintf(stamp, PATH_SIZE, SIDECAR_STAMP, store->path, hash, file.size, file.inode,
                    file.changed_ns) < PATH_SIZE;
}

bool store_read_stamp(const char *stamp, struct sidecar_hash *key) {
    size_t size;
    const char *text = platform_map(stamp, &size);
    if (!text)
        return false;
    bool is_read = size == SIDECAR_KEY_DIGITS && sidecar_read_key(text, key);
    platform_unmap(text, size);
    return is_read;
}

static bool driver_is_older_than(unsigned needed) {
    static atomic_uint known; /* One more than the version, once that has been sought. */
    if (!known)
        known = platform_driver() + 1;
    unsigned version = known - 1;
    return version && version < needed;
}

static bool is_whole(const struct store *store, const struct sidecar_pack *pack, size_t size,
                     uint64_t hash) {
    char stamp[PATH_SIZE];
    struct sidecar_hash key;
    bool has_identity =
        size > SIDECAR_ALWAYS_READ_SIZE && store_name_stamp(store, hash, pack, stamp);
    if (has_identity && store_read_stamp(stamp, &key))
        return true;
    if (sidecar_hash(pack, size).low != hash)
        return false;
    if (has_identity)
        platform_create(stamp, sidecar_key_text(pack->key).text);
    return true;
}

struct search {
    const struct store *store;
    struct sidecar_hash key;
    uint64_t module_count;
    struct pack *packs;
    enum fate fate;
};

/* NULL if it is damaged, or has just been replaced. */
static const struct sidecar_pack *read_pack(const struct search *search, const char *path,
                                            uint64_t hash) {
    size_t size;
    const void *data = platform_map(path, &size);
    if (!data)
        return NULL;
    const struct sidecar_pack *pack = sidecar_pack_check(data, size, search->key);
    if (pack &&
        (pack->module_count != search->module_count || !is_whole(search->store, pack, size, hash)))
        pack = NULL;
    /* A recorder sees only what is mapped. */
    if (pack && (size > COPIED_SIZE || recording_is_on())) {
        recording_forget(pack, size);
        return pack;
    }
    void *copy = pack ? malloc(size) : NULL;
    if (copy)
        memcpy(copy, data, size);
    platform_unmap(data, size);
    return copy;
}

static void take_pack(void *context, const char *directory, const char *name) {
    struct search *search = context;
    char path[PATH_SIZE];
    unsigned driver;
    uint64_t hash;
    if (!sidecar_read_pack_name(name, &driver, &hash) ||
        snprintf(path, sizeof path, "%s/%s", directory, name) >= PATH_SIZE)
        return;
    if (driver_is_older_than(driver)) {
        search->fate = FATE_OLD_DRIVER;
        return;
    }
    struct pack *pack = malloc(sizeof *pack);
    if (!pack)
        return;
    *pack = (struct pack){search->packs, read_pack(search, path, hash)};
    if (pack->content) {
        search->packs = pack;
        return;
    }
    free(pack);
    log_line("%s is damaged or cannot be read, and is not used", path);
    search->fate = search->fate == FATE_OLD_DRIVER ? FATE_OLD_DRIVER : FATE_DAMAGED;
}

const struct pack *store_packs(const struct store *store, struct sidecar_hash key,
                               uint64_t module_count, enum fate *fate) {
    struct memo_key memo = {MEMO_PACKS, key, (uintptr_t)store, module_count};
    const struct pack *known = memo_get(memo);
    if (known)
        return known;
    struct search search = {store, key, module_count, .packs = NULL};
    struct sidecar_key_text text = sidecar_key_text(key);
    char directory[PATH_SIZE];
    if (snprintf(directory, sizeof directory, SIDECAR_PACKS_OF_KEY, store->path, text.text,
                 text.text) >= PATH_SIZE)
        return NULL;
    platform_list(directory, take_pack, &search);
    /* A writer removes a pack only once its successor is there, which a second look finds. */
    if (search.fate == FATE_DAMAGED)
        platform_list(directory, take_pack, &search);
    if (search.packs)
        memo_put(memo, search.packs);
    *fate = search.fate > *fate ? search.fate : *fate;
    return search.packs;
}
