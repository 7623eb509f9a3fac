/* Looking after the compile cache. */
#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "commands/loop.h"
#include "compile/cache_archive.h"
#include "compile/costs.h"
#include "compile/eviction.h"
#include "tree/publish.h"

#include <time.h>

#define STREAM_NAME "-"
#define STREAM_PIECE_SIZE MIB

/* What stands for the archive that is named "-". */
struct stream {
    fatbin_write *write;
    fatbin_read *read;
    void *context;
};

struct contents {
    struct cache_transfer transfer;
    cache_entry_list entries;
};

static bool count_entries(struct contents *contents, struct session *session, struct error *error) {
    struct fatbin_cache *facts = contents->transfer.facts;
    struct cache_tally tally = tally_read(facts->directory);
    facts->limit = eviction_limit(facts->directory);
    facts->hits = tally.hits;
    facts->misses = tally.misses;
    facts->saved_seconds = (double)tally.saved_ms / 1000;
    return cache_list(&session->pool, facts, &contents->entries, session->tree.monitor, error);
}

static bool list_contents(struct contents *contents, struct session *session, struct error *error) {
    const char *directory = session->caches.own;
    if (!directory || !directory[0])
        return session_has_flag(session, FATBIN_NO_CACHE)
                   ? FAIL(error, FATBIN_ERROR_USAGE, "--no-cache leaves no cache to work on")
                   : FAIL_WITH(error, FATBIN_ERROR_USAGE, "name one with --cache-dir",
                               "there is no place for a cache");
    enum file_kind kind = file_info(directory).kind;
    if (kind != FILE_MISSING && kind != FILE_DIRECTORY)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check --cache-dir", "%s is not a directory",
                         directory);
    struct fatbin_cache *facts = POOL_NEW(session->report_pool, struct fatbin_cache, 1, error);
    if (!facts ||
        !(facts->directory = pool_copy(session->report_pool, bytes_of_text(directory), error)))
        return false;
    *contents = (struct contents){.transfer = {facts, session->tree.monitor,
                                               session_has_flag(session, FATBIN_DRY_RUN),
                                               session->tree.options.jobs}};
    session->cache_facts = facts;
    return count_entries(contents, session, error);
}

static bool describe(struct session *session, struct error *error) {
    struct contents contents;
    return list_contents(&contents, session, error);
}

static bool evict(struct eviction eviction, struct contents *contents, struct error *error) {
    const struct cache_transfer *transfer = &contents->transfer;
    eviction.dry_run = transfer->dry_run;
    return eviction_run(eviction, &contents->entries, transfer->facts, transfer->monitor, error);
}

static bool clean(struct session *session, struct error *error) {
    int64_t age = (int64_t)MIN(session->tree.options.max_age_seconds, INT32_MAX);
    uint64_t size = session->tree.options.max_cache_size;
    int64_t stale = age ? time(NULL) - age : INT64_MAX / NS_PER_SECOND;
    bool goes_by_age = age || !size;
    struct eviction eviction = {
        .stale_ns = goes_by_age ? stale * NS_PER_SECOND : INT64_MIN,
        .held_ns = INT64_MAX,
        .size = size ? size : UINT64_MAX,
    };
    struct contents contents;
    if (!list_contents(&contents, session, error) || !evict(eviction, &contents, error))
        return false;
    /* Notes are too small to matter to a size limit. */
    return contents.transfer.dry_run || !goes_by_age ||
           costs_forget(&session->pool, session->caches.own, stale, error);
}

static bool set_limit(struct session *session, struct error *error) {
    uint64_t limit = session->tree.options.max_cache_size;
    struct contents contents;
    if (!limit)
        return FAIL(error, FATBIN_ERROR_USAGE, "no size was given for the limit");
    if (!list_contents(&contents, session, error))
        return false;
    const char *directory = session->caches.own;
    if (!contents.transfer.dry_run && !eviction_set_limit(directory, limit, error))
        return false;
    contents.transfer.facts->limit = limit;
    return evict(eviction_to_limit(directory, limit), &contents, error);
}

static bool is_stream(const char *path, const struct session *session) {
    return session->state && strcmp(path, STREAM_NAME) == 0;
}

/* The same for all spellings, as far as its directory is there yet. */
static const char *spell_plainly(struct pool *pool, const char *path, struct error *error) {
    const char *parent = path_parent(pool, path, error);
    const char *real;
    if (!parent || !path_resolve_if_there(pool, parent, &real, error))
        return NULL;
    return path_join(pool, real ? real : parent, path_name(path), error);
}

static bool check_archives_are_named(struct session *session, struct error *error) {
    struct table names = {.of_paths = true};
    FOR_EACH (path, &session->paths) {
        const char *name =
            is_stream(*path, session) ? *path : spell_plainly(&session->pool, *path, error);
        if (table_get_text(&names, name))
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, "name it once", "%s is named twice", *path);
        if (!table_put_text(&session->pool, &names, name, session, error))
            return false;
    }
    return session->paths.count || FAIL(error, FATBIN_ERROR_USAGE, "no archive was named");
}

static bool fill_archive(void *context, struct draft *draft, const char *directory,
                         struct error *error) {
    (void)directory;
    const struct contents *contents = context;
    return cache_export(&contents->transfer, &contents->entries, draft, error);
}

/* The header has the count of the sound entries, so the archive is finished first. */
static bool export_to_stream(struct contents *share, const struct stream *stream,
                             struct error *error) {
    struct mapping archive = {0};
    struct draft *draft = draft_create(system_temporary_directory(), error);
    bool is_written =
        draft && fill_archive(share, draft, NULL, error) && draft_map(draft, &archive, error);
    for (struct bytes rest = archive.bytes; is_written && rest.size;
         rest = bytes_from(rest, STREAM_PIECE_SIZE)) {
        is_written = monitor_continue(share->transfer.monitor, error);
        if (is_written && stream->write((const char *)rest.data, MIN(rest.size, STREAM_PIECE_SIZE),
                                        stream->context))
            is_written = FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "check what it is sent to",
                                   "the archive could not be written");
    }
    file_unmap(&archive);
    draft_close(draft);
    return is_written;
}

static bool export_share(struct contents *share, const char *path, struct session *session,
                         struct error *error) {
    if (share->transfer.dry_run)
        return fill_archive(share, NULL, NULL, error);
    if (is_stream(path, session))
        return export_to_stream(share, session->state, error);
    return output_write(&(struct output){.destination = path}, fill_archive, share, &session->tree,
                        error);
}

/* Several archives get about as many entries each. */
static bool export_archives(struct session *session, struct error *error) {
    const string_list *paths = &session->paths;
    struct contents contents;
    if (!list_contents(&contents, session, error))
        return false;
    FOR_EACH (path, paths) {
        if (!is_stream(*path, session) &&
            !output_check_new(*path, CACHE_ARCHIVE_MAGIC, "a cache archive", &session->tree, error))
            return false;
    }
    if (!check_archives_are_named(session, error))
        return false;
    struct contents share = contents;
    for (size_t i = 0; i < paths->count; i++) {
        size_t first = contents.entries.count * i / paths->count;
        share.entries.count = contents.entries.count * (i + 1) / paths->count - first;
        share.entries.items = share.entries.count ? contents.entries.items + first : NULL;
        if (!export_share(&share, paths->items[i], session, error))
            return false;
    }
    return true;
}

static bool read_stream(struct session *session, struct mapping *archive, struct error *error) {
    const struct stream *stream = session->state;
    char *room = pool_alloc(&session->pool, STREAM_PIECE_SIZE, 1, error);
    struct draft *draft = room ? draft_create(system_temporary_directory(), error) : NULL;
    bool is_read = draft != NULL;
    for (int64_t size = 1; is_read && size;) {
        size = stream->read(room, STREAM_PIECE_SIZE, stream->context);
        is_read = monitor_continue(session->tree.monitor, error);
        if (is_read && size < 0)
            is_read = FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "check where it comes from",
                                "the archive could not be read");
        is_read = is_read && draft_append(draft, bytes_of(room, (size_t)size), error);
    }
    is_read = is_read && draft_map(draft, archive, error);
    draft_close(draft);
    return is_read;
}

/* Nothing is imported unless all are whole. */
static bool import_mapped(struct contents *contents, struct mapping *archives,
                          struct session *session, struct error *error) {
    const string_list *paths = &session->paths;
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        bool is_mapped = is_stream(path, session) ? read_stream(session, &archives[i], error)
                                                  : file_map(path, &archives[i], error);
        if (!is_mapped)
            return false;
        if (!cache_check_archives(archives[i].bytes, error))
            return FAIL_IN(error, "%s", path);
    }
    session_hold_cache(session);
    for (size_t i = 0; i < paths->count; i++) {
        if (!cache_import(&contents->transfer, archives[i].bytes, error))
            return FAIL_IN(error, "%s", paths->items[i]);
    }
    session->batch.tally.size = contents->transfer.facts->affected_size;
    session_release_cache(session);
    return true;
}

static bool import_archives(struct session *session, struct error *error) {
    struct contents contents;
    if (!list_contents(&contents, session, error) || !check_archives_are_named(session, error))
        return false;
    struct mapping *archives =
        POOL_NEW(&session->pool, struct mapping, session->paths.count, error);
    if (!archives)
        return false;
    bool is_imported = import_mapped(&contents, archives, session, error);
    for (size_t i = 0; i < session->paths.count; i++)
        file_unmap(&archives[i]);
    return is_imported && count_entries(&contents, session, error);
}

static struct fatbin_report *run_on_cache(const char *const *archives, struct stream *stream,
                                          const struct fatbin_options *options,
                                          bool (*act)(struct session *session,
                                                      struct error *error)) {
    static const struct purpose purpose = {.name = "cache", .aim = AIM_LIST};
    struct session session;
    if (!loop_open(&session, &purpose, archives, options))
        return NULL;
    session.state = stream;
    loop_step(&session, act);
    return loop_close(&session);
}

struct fatbin_report *fatbin_cache_info(const struct fatbin_options *options) {
    return run_on_cache(NULL, NULL, options, describe);
}

struct fatbin_report *fatbin_cache_clean(const struct fatbin_options *options) {
    return run_on_cache(NULL, NULL, options, clean);
}

struct fatbin_report *fatbin_cache_limit(const struct fatbin_options *options) {
    return run_on_cache(NULL, NULL, options, set_limit);
}

struct fatbin_report *fatbin_cache_export_many(const char *const *archives, fatbin_write *write,
                                               void *context,
                                               const struct fatbin_options *options) {
    struct stream stream = {.write = write, .context = context};
    return run_on_cache(archives, write ? &stream : NULL, options, export_archives);
}

struct fatbin_report *fatbin_cache_import_many(const char *const *archives, fatbin_read *read,
                                               void *context,
                                               const struct fatbin_options *options) {
    struct stream stream = {.read = read, .context = context};
    return run_on_cache(archives, read ? &stream : NULL, options, import_archives);
}

struct fatbin_report *fatbin_cache_export(const char *archive,
                                          const struct fatbin_options *options) {
    return fatbin_cache_export_many((const char *const[]){archive, NULL}, NULL, NULL, options);
}

struct fatbin_report *fatbin_cache_import(const char *archive,
                                          const struct fatbin_options *options) {
    return fatbin_cache_import_many((const char *const[]){archive, NULL}, NULL, NULL, options);
}
