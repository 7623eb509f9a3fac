#include "compile/cache_archive.h"

#include "base/monitor.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    ARCHIVE_VERSION = 1,
    FIELD_VERSION = 8,
    FIELD_COUNT = 16,
    HEADER_SIZE = 24,
};

static void count(struct fatbin_cache *facts, struct bytes content) {
    facts->affected_entries++;
    facts->affected_size += content.size;
}

static bool append_record(struct draft *draft, const struct digest *key, struct bytes content,
                          struct error *error) {
    uint64_t size = content.size;
    return draft_append(draft, digest_bytes(key), error) &&
           draft_append(draft, bytes_of(&size, sizeof size), error) &&
           draft_append(draft, content, error);
}

static bool export_entry(const struct cache_transfer *transfer, struct pool *pool,
                         const struct cache_entry *entry, struct draft *draft,
                         struct error *error) {
    struct bytes content;
    struct cache_value value;
    /* Another run may be cleaning. */
    if (!file_read(pool, entry->path, &content, error))
        return file_info(entry->path).kind == FILE_MISSING;
    if (!cache_parse(&entry->key, content, &value)) {
        transfer->facts->damaged_entries++;
        return true;
    }
    count(transfer->facts, content);
    return transfer->dry_run || append_record(draft, &entry->key, content, error);
}

bool cache_export(const struct cache_transfer *transfer, const cache_entry_list *entries,
                  struct draft *draft, struct error *error) {
    uint8_t header[HEADER_SIZE] = CACHE_ARCHIVE_MAGIC;
    uint64_t earlier = transfer->facts->affected_entries;
    bool sound = transfer->dry_run || draft_append(draft, bytes_of(NULL, sizeof header), error);
    for (size_t i = 0; sound && i < entries->count; i++) {
        struct pool pool = {0};
        sound = monitor_continue(transfer->monitor, error) &&
                export_entry(transfer, &pool, &entries->items[i], draft, error);
        pool_free(&pool);
    }
    store64(header + FIELD_VERSION, ARCHIVE_VERSION);
    store64(header + FIELD_COUNT, transfer->facts->affected_entries - earlier);
    return sound &&
           (transfer->dry_run || draft_overwrite(draft, 0, bytes_of(header, sizeof header), error));
}

static bool take_record(struct reader *records, struct digest *key, struct bytes *content) {
    struct bytes stored_key = reader_take(records, sizeof *key);
    *content = reader_take(records, reader_integer(records, 8));
    if (!records->overrun)
        memcpy(key, stored_key.data, sizeof *key);
    return !records->overrun;
}

/* Takes the first archive off the front. */
static bool take_archive(struct bytes *archives, struct bytes *records, struct error *error) {
    struct reader reader = {.rest = *archives};
    if (!text_is(reader_take(&reader, FIELD_VERSION), CACHE_ARCHIVE_MAGIC))
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "check the path",
                         "not an archive from 'fatpatch cache export'");
    uint64_t version = reader_integer(&reader, 8);
    uint64_t stated = reader_integer(&reader, 8);
    if (reader.overrun)
        return FAIL_WITH(error, FATBIN_ERROR_DAMAGED, "copy or export it again",
                         "it is cut short in its header");
    if (version != ARCHIVE_VERSION)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "use the same fatpatch on both machines",
                         "its format has version %" PRIu64 ", and this fatpatch reads %d", version,
                         ARCHIVE_VERSION);
    struct digest key;
    struct bytes content;
    for (uint64_t i = 0; i < stated; i++) {
        if (!take_record(&reader, &key, &content))
            return FAIL_WITH(error, FATBIN_ERROR_DAMAGED, "copy or export it again",
                             "it is cut short or damaged in entry %" PRIu64 " of %" PRIu64, i + 1,
                             stated);
    }
    *records = bytes_from(bytes_of(archives->data, archives->size - reader.rest.size), HEADER_SIZE);
    *archives = reader.rest;
    return !archives->size || bytes_start_with(*archives, bytes_of_text(CACHE_ARCHIVE_MAGIC)) ||
           FAIL_WITH(error, FATBIN_ERROR_DAMAGED, "copy or export it again",
                     "other data follows its last entry");
}

bool cache_check_archives(struct bytes archives, struct error *error) {
    struct bytes records;
    do {
        if (!take_archive(&archives, &records, error))
            return false;
    } while (archives.size);
    return true;
}

static bool import_entry(const struct cache_transfer *transfer, const struct digest *key,
                         struct bytes content, struct error *error) {
    struct fatbin_cache *facts = transfer->facts;
    struct cache_value value;
    if (!cache_parse(key, content, &value)) {
        facts->damaged_entries++;
        return true;
    }
    /* One that is here already is wanted again, so that a clean should keep it too. */
    struct pool pool = {0};
    struct cache_value own;
    bool present =
        (transfer->dry_run ? cache_peek : cache_load)(&pool, facts->directory, key, &own);
    pool_free(&pool);
    if (present)
        return true;
    if (!transfer->dry_run && !cache_store(facts->directory, key, value, error))
        return FAIL_IN(error, "the cache does not take it, so choose another --cache-dir");
    count(facts, content);
    return true;
}

bool cache_import(const struct cache_transfer *transfer, struct bytes archives,
                  struct error *error) {
    while (archives.size) {
        struct reader records = {0};
        struct digest key;
        struct bytes content;
        if (!take_archive(&archives, &records.rest, error))
            return false;
        while (take_record(&records, &key, &content)) {
            if (!monitor_continue(transfer->monitor, error) ||
                !import_entry(transfer, &key, content, error))
                return false;
        }
    }
    return true;
}
