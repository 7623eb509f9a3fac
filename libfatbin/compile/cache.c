#include "compile/cache.h"

#include "base/draft.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/scratch.h"
#include "base/system.h"
#include "base/text.h"

/* docs/internals/formats.md has the layout. */
#define ENTRY_MAGIC "FPCACHE1"
#define VERSION_DIRECTORY "v1"
#define LARGEST_SMALL_FILE (4 * KIB)

static bool locate_default(struct pool *pool, const char **directory, struct error *error) {
    const char *base;
    *directory = NULL;
    if (!system_cache_directory(pool, &base, error))
        return false;
    return !base || (*directory = path_join(pool, base, "fatpatch", error)) != NULL;
}

bool cache_locate(struct pool *pool, const char *chosen, const char **directory,
                  struct error *error) {
    *directory = chosen ? chosen : system_variable("FATPATCH_CACHE_DIR");
    return *directory || locate_default(pool, directory, error);
}

bool cache_locate_read_only(struct pool *pool, const char *const *chosen, string_list *directories,
                            struct error *error) {
    for (; chosen && *chosen; chosen++) {
        if (!VECTOR_PUSH(pool, error, directories, *chosen))
            return false;
    }
    const char *variable = directories->count ? NULL : system_variable("FATPATCH_READ_CACHES");
    struct bytes rest = bytes_of_text(variable ? variable : "");
    struct bytes word;
    while (text_take_word(&rest, path_list_separator, &word)) {
        const char *directory = pool_copy(pool, word, error);
        if (!directory || !VECTOR_PUSH(pool, error, directories, directory))
            return false;
    }
    return true;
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

bool cache_parse(const struct digest *key, struct bytes content, struct cache_value *value) {
    struct reader entry = {.rest = content};
    if (!text_is(reader_take(&entry, strlen(ENTRY_MAGIC)), ENTRY_MAGIC))
        return false;
    struct bytes checksum = reader_take(&entry, sizeof(struct digest));
    value->plain_size = reader_integer(&entry, 8);
    value->compressed = entry.rest;
    return !entry.overrun && digest_is(checksum_of(key, *value), checksum);
}

bool cache_peek(struct pool *pool, const char *directory, const struct digest *key,
                struct cache_value *value) {
    struct error ignored;
    struct bytes content;
    const char *path = entry_path(pool, directory, key, &ignored);
    return path && file_read(pool, path, &content, &ignored) && cache_parse(key, content, value);
}

bool cache_load(struct pool *pool, const char *directory, const struct digest *key,
                struct cache_value *value) {
    if (!cache_peek(pool, directory, key, value))
        return false;
    struct error ignored;
    const char *path = entry_path(pool, directory, key, &ignored);
    if (path)
        file_touch(path);
    return true;
}

const char *cache_create_group(struct pool *pool, const char *directory, const char *group,
                               struct error *error) {
    struct bytes rest = bytes_of_text(group);
    struct bytes part;
    const char *by_default;
    if (!locate_default(pool, &by_default, error) || !directory_create(directory, error))
        return NULL;
    /* It has the code of files that others may not read. */
    if (by_default && path_equal(directory, by_default))
        directory_close_to_others(directory);
    const char *path = directory;
    while (path && text_take_word(&rest, "/", &part)) {
        path = pool_format(pool, error, "%s/%.*s", path, TEXT_ARGUMENT(part));
        if (path && !directory_create_shared(path, error))
            return NULL;
    }
    return path;
}

/* Not synced: an entry that a power cut tears fails its checksum. */
static bool write_file(const char *directory, const char *group, const char *name,
                       const bytes_list *parts, bool is_first, struct error *error) {
    struct pool pool = {0};
    const char *parent = is_first ? cache_create_group(&pool, directory, group, error)
                                  : path_join(&pool, directory, group, error);
    const char *path = parent ? path_join(&pool, parent, name, error) : NULL;
    struct draft *draft = path ? draft_create_for(DRAFT_SHARED, parent, error) : NULL;
    bool written = draft != NULL;
    FOR_EACH (part, parts)
        written = written && draft_append(draft, *part, error);
    written = written && draft_publish(draft, path, error);
    draft_close(draft);
    if (written && is_first)
        scratch_remove_leftovers(parent);
    pool_free(&pool);
    return written;
}

bool cache_write_file(const char *directory, const char *group, const char *name,
                      const bytes_list *parts, struct error *error) {
    return write_file(directory, group, name, parts, true, error);
}

enum cache_reading cache_read_file(struct pool *pool, const char *directory, const char *group,
                                   const char *name, const char *magic, struct bytes *content) {
    struct error ignored;
    const char *path = pool_format(pool, &ignored, "%s/%s/%s", directory, group, name);
    if (!path)
        return CACHE_FILE_UNFIT;
    struct file_info info = file_info(path);
    if (info.kind == FILE_MISSING)
        return CACHE_FILE_MISSING;
    if (info.size > LARGEST_SMALL_FILE || !file_read(pool, path, content, &ignored))
        return CACHE_FILE_UNFIT;
    return text_take(content, magic) ? CACHE_FILE_READ : CACHE_FILE_UNFIT;
}

bool cache_sweep(struct pool *pool, const char *directory, struct error *error) {
    static const char *const groups[] = {LEDGER_GROUP, PROBES_GROUP};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        const char *path = path_join(pool, directory, groups[i], error);
        if (!path)
            return false;
        scratch_remove_leftovers(path);
    }
    return true;
}

static bool write_entry(const char *directory, const struct digest *key, const bytes_list *parts,
                        bool is_first, struct error *error) {
    struct digest_text hex = digest_hex(key);
    char group[] = VERSION_DIRECTORY "/XX";
    memcpy(group + sizeof VERSION_DIRECTORY, hex.text, 2);
    return write_file(directory, group, hex.text + 2, parts, is_first, error);
}

bool cache_store_parsed(const char *directory, const struct digest *key, struct bytes content,
                        bool is_first, struct error *error) {
    return write_entry(directory, key, &(bytes_list){&content, 1, 1}, is_first, error);
}

uint64_t cache_entry_size(struct cache_value value) {
    return strlen(ENTRY_MAGIC) + sizeof(struct digest) + sizeof value.plain_size +
           value.compressed.size;
}

bool cache_store(const char *directory, const struct digest *key, struct cache_value value,
                 struct error *error) {
    struct digest checksum = checksum_of(key, value);
    struct bytes parts[] = {bytes_of_text(ENTRY_MAGIC), digest_bytes(&checksum),
                            bytes_of(&value.plain_size, sizeof value.plain_size), value.compressed};
    return write_entry(directory, key, &(bytes_list){parts, COUNT_OF(parts), COUNT_OF(parts)}, true,
                       error);
}

static bool read_hex(const char *name, uint8_t *bytes, size_t count) {
    static const char digits[] = "0123456789abcdef";
    if (strlen(name) != 2 * count || name[strspn(name, digits)])
        return false;
    for (size_t i = 0; i < 2 * count; i++)
        bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (strchr(digits, name[i]) - digits));
    return true;
}

/* A power cut leaves an entry empty, or zeroed. */
bool cache_entry_is_ours(const struct cache_entry *entry) {
    uint8_t room[sizeof ENTRY_MAGIC - 1];
    size_t size = sizeof room;
    if (!file_read_start(entry->path, room, &size))
        return false;
    if (text_is(bytes_of(room, size), ENTRY_MAGIC))
        return true;
    struct error ignored;
    struct mapping file = {0};
    bool is_zeroed = file_map(entry->path, &file, &ignored) && bytes_are_zero(file.bytes);
    file_unmap(&file);
    return is_zeroed;
}

static bool list_group(struct pool *pool, const char *group, cache_entry_list *entries,
                       struct error *error) {
    struct digest key = {{0}};
    string_list paths = {0};
    if (!read_hex(path_name(group), key.bytes, 1) || file_link_info(group).kind != FILE_DIRECTORY)
        return true;
    /* The cache may be deleted at any time. */
    if (!directory_list(pool, group, &paths, error))
        return file_link_info(group).kind == FILE_MISSING;
    FOR_EACH (path, &paths) {
        struct file_info info = file_link_info(*path);
        if (info.kind == FILE_REGULAR &&
            read_hex(path_name(*path), key.bytes + 1, sizeof key - 1) &&
            !VECTOR_PUSH(pool, error, entries,
                         (struct cache_entry){*path, key, info.size, info.modified_ns}))
            return false;
    }
    return true;
}

bool cache_list(struct pool *pool, struct fatbin_cache *facts, cache_entry_list *entries,
                const struct fatbin_callbacks *monitor, struct error *error) {
    const char *root = path_join(pool, facts->directory, VERSION_DIRECTORY, error);
    string_list groups = {0};
    entries->count = 0;
    if (!root ||
        (file_info(root).kind == FILE_DIRECTORY && !directory_list(pool, root, &groups, error)))
        return false;
    FOR_EACH (group, &groups) {
        if (!monitor_continue(monitor, error) || !list_group(pool, *group, entries, error))
            return false;
    }
    facts->entries = entries->count;
    facts->size = 0;
    FOR_EACH (entry, entries)
        facts->size += entry->size;
    return true;
}
