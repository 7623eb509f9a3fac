#include "compile/cache_archive.h"

#include "base/monitor.h"
#include "base/parallel.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    ARCHIVE_VERSION = 1,
    FIELD_VERSION = 8,
    FIELD_COUNT = 16,
    HEADER_SIZE = 24,
    AHEAD_ENTRIES = 128,
    AHEAD_SIZE = 16 * MIB,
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

struct exported {
    const struct cache_entry *entry;
    struct pool pool;
    struct bytes content;
    bool is_read;
    bool is_sound;
    struct error error;
};

/* Entries that are read and checked on all cores while the earlier ones are written. */
struct export {
    const struct cache_transfer *transfer;
    struct draft *draft;
    struct exported *ahead;
};

static void read_entry(void *context, size_t index) {
    struct exported *item = &((struct export *)context)->ahead[index];
    struct cache_value value;
    item->is_read = file_read(&item->pool, item->entry->path, &item->content, &item->error);
    item->is_sound = item->is_read && cache_parse(&item->entry->key, item->content, &value);
}

static bool export_entry(void *context, size_t index, struct error *error) {
    const struct export *export = context;
    const struct cache_transfer *transfer = export->transfer;
    const struct exported *item = &export->ahead[index];
    if (!item->is_read) {
        *error = item->error;
        /* Another run may be cleaning. */
        return file_info(item->entry->path).kind == FILE_MISSING;
    }
    if (!item->is_sound) {
        transfer->facts->damaged_entries += cache_entry_is_ours(item->entry);
        return true;
    }
    count(transfer->facts, item->content);
    return transfer->dry_run ||
           append_record(export->draft, &item->entry->key, item->content, error);
}

static bool export_entries(const struct cache_transfer *transfer, const cache_entry_list *entries,
                           struct draft *draft, struct error *error) {
    struct pool pool = {0};
    struct export export = {.transfer = transfer, .draft = draft};
    export.ahead = POOL_NEW(&pool, struct exported, AHEAD_ENTRIES, error);
    bool sound = export.ahead;
    for (size_t next = 0; sound && next < entries->count;) {
        uint64_t size = 0;
        size_t taken = 0;
        while (next < entries->count && taken < AHEAD_ENTRIES && size < AHEAD_SIZE) {
            size += entries->items[next].size;
            export.ahead[taken++] = (struct exported){.entry = &entries->items[next++]};
        }
        sound = monitor_continue(transfer->monitor, error) &&
                parallel_ahead(taken, transfer->threads, read_entry, export_entry, &export, error);
        for (size_t i = 0; i < taken; i++)
            pool_free(&export.ahead[i].pool);
    }
    pool_free(&pool);
    return sound;
}

bool cache_export(const struct cache_transfer *transfer, const cache_entry_list *entries,
                  struct draft *draft, struct error *error) {
    uint8_t header[HEADER_SIZE] = CACHE_ARCHIVE_MAGIC;
    uint64_t earlier = transfer->facts->affected_entries;
    bool sound = transfer->dry_run || draft_append(draft, bytes_of(NULL, sizeof header), error);
    sound = sound && export_entries(transfer, entries, draft, error);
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

/* Records that follow each other and go into one directory. One thread takes them all. */
struct stretch {
    struct bytes records;
    struct fatbin_cache counts;
};

struct import {
    const struct cache_transfer *transfer;
    VECTOR(struct stretch) stretches;
};

static bool import_entry(const struct cache_transfer *transfer, const struct digest *key,
                         struct bytes content, struct fatbin_cache *counts, struct error *error) {
    const char *directory = transfer->facts->directory;
    struct cache_value value;
    if (!cache_parse(key, content, &value)) {
        counts->damaged_entries++;
        return true;
    }
    /* One that is here already is wanted again, so that a clean should keep it too. */
    struct pool pool = {0};
    bool present = (transfer->dry_run ? cache_peek : cache_load)(&pool, directory, key, &value);
    pool_free(&pool);
    if (present)
        return true;
    if (!transfer->dry_run &&
        !cache_store_parsed(directory, key, content, !counts->affected_entries, error))
        return FAIL_IN(error, "the cache does not take it, so choose another --cache-dir");
    count(counts, content);
    return true;
}

static bool import_stretch(void *context, size_t index, struct error *error) {
    struct import *import = context;
    struct stretch *stretch = &import->stretches.items[index];
    struct reader records = {.rest = stretch->records};
    struct digest key;
    struct bytes content;
    while (take_record(&records, &key, &content)) {
        if (!import_entry(import->transfer, &key, content, &stretch->counts, error))
            return false;
    }
    return true;
}

static bool list_stretches(struct pool *pool, struct import *import, struct bytes all,
                           struct error *error) {
    struct reader records = {.rest = all};
    struct digest key;
    struct bytes content;
    for (const uint8_t *start = all.data; take_record(&records, &key, &content);
         start = records.rest.data) {
        size_t count = import->stretches.count;
        bool goes_on = count && import->stretches.items[count - 1].records.data[0] == key.bytes[0];
        if (!goes_on &&
            !VECTOR_PUSH(pool, error, &import->stretches, (struct stretch){.records = {start, 0}}))
            return false;
        import->stretches.items[import->stretches.count - 1].records.size +=
            (size_t)(records.rest.data - start);
    }
    return true;
}

static bool import_records(const struct cache_transfer *transfer, struct bytes records,
                           struct error *error) {
    struct pool pool = {0};
    struct import import = {.transfer = transfer};
    bool is_imported = list_stretches(&pool, &import, records, error) &&
                       parallel_for_monitored(import.stretches.count, transfer->threads,
                                              import_stretch, &import, transfer->monitor, error);
    FOR_EACH (stretch, &import.stretches) {
        transfer->facts->affected_entries += stretch->counts.affected_entries;
        transfer->facts->affected_size += stretch->counts.affected_size;
        transfer->facts->damaged_entries += stretch->counts.damaged_entries;
    }
    pool_free(&pool);
    return is_imported;
}

bool cache_import(const struct cache_transfer *transfer, struct bytes archives,
                  struct error *error) {
    for (struct bytes records; archives.size;) {
        if (!take_archive(&archives, &records, error) || !import_records(transfer, records, error))
            return false;
    }
    return true;
}
