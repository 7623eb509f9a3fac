/* Looking after the compile cache. */
#include "base/monitor.h"
#include "commands/loop.h"
#include "compile/cache_archive.h"
#include "compile/costs.h"
#include "tree/publish.h"

#include <time.h>

#define NS_PER_SECOND 1000000000

struct contents {
    struct cache_transfer transfer;
    cache_entry_list entries;
};

static bool count_entries(struct contents *contents, struct session *session, struct error *error) {
    struct fatbin_cache *facts = contents->transfer.facts;
    contents->entries.count = 0;
    if (!cache_list(&session->pool, facts->directory, &contents->entries, session->tree.monitor,
                    error))
        return false;
    facts->entries = contents->entries.count;
    facts->size = 0;
    FOR_EACH (entry, &contents->entries)
        facts->size += entry->size;
    return true;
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
    *contents = (struct contents){
        .transfer = {facts, session->tree.monitor, session_has_flag(session, FATBIN_DRY_RUN)}};
    session->cache_facts = facts;
    return count_entries(contents, session, error);
}

static bool describe(struct session *session, struct error *error) {
    struct contents contents;
    return list_contents(&contents, session, error);
}

static int compare_oldest_first(const void *a, const void *b) {
    const struct cache_entry *first = a;
    const struct cache_entry *second = b;
    return first->used_ns != second->used_ns ? COMPARE(first->used_ns, second->used_ns)
                                             : strcmp(first->path, second->path);
}

static bool must_go(const struct cache_entry *entry, uint64_t cache_size, int64_t now,
                    const struct fatbin_options *options) {
    uint64_t age = (uint64_t)MAX(now - entry->used_ns / NS_PER_SECOND, 0);
    if (options->max_age_seconds && age > options->max_age_seconds)
        return true;
    if (options->max_cache_size)
        return cache_size > options->max_cache_size;
    return !options->max_age_seconds;
}

/* Directories stay: a run beside us may be about to store an entry in one. */
static bool clean(struct session *session, struct error *error) {
    struct contents contents;
    if (!list_contents(&contents, session, error))
        return false;
    struct fatbin_cache *facts = contents.transfer.facts;
    uint64_t size_before = facts->size;
    int64_t now = time(NULL);
    VECTOR_SORT(&contents.entries, compare_oldest_first);
    FOR_EACH (entry, &contents.entries) {
        if (!must_go(entry, size_before - facts->affected_size, now, &session->tree.options))
            break;
        if (!contents.transfer.dry_run) {
            if (!monitor_continue(session->tree.monitor, error) || !file_delete(entry->path, error))
                return false;
            facts->entries--;
            facts->size -= entry->size;
        }
        facts->affected_entries++;
        facts->affected_size += entry->size;
    }
    /* Notes are too small to matter to a size limit. */
    uint64_t age = session->tree.options.max_age_seconds;
    return contents.transfer.dry_run || (!age && session->tree.options.max_cache_size) ||
           costs_forget(&session->pool, facts->directory,
                        age ? now - (int64_t)MIN(age, INT32_MAX) : INT64_MAX, error);
}

static bool find_archive(const struct session *session, const char **path, struct error *error) {
    *path = session->paths.count ? session->paths.items[0] : "";
    return **path || FAIL(error, FATBIN_ERROR_USAGE, "no archive was named");
}

static bool fill_archive(void *context, struct draft *draft, const char *directory,
                         struct error *error) {
    (void)directory;
    const struct contents *contents = context;
    return cache_export(&contents->transfer, &contents->entries, draft, error);
}

static bool export_archive(struct session *session, struct error *error) {
    struct contents contents;
    struct output output = {0};
    if (!list_contents(&contents, session, error) ||
        !find_archive(session, &output.destination, error) ||
        !output_check_new(output.destination, CACHE_ARCHIVE_MAGIC, "a cache archive",
                          &session->tree, error))
        return false;
    return contents.transfer.dry_run
               ? fill_archive(&contents, NULL, NULL, error)
               : output_write(&output, fill_archive, &contents, &session->tree, error);
}

static bool import_archive(struct session *session, struct error *error) {
    struct contents contents;
    const char *path;
    struct mapping archive;
    if (!list_contents(&contents, session, error) || !find_archive(session, &path, error) ||
        !file_map(path, &archive, error))
        return false;
    bool imported =
        cache_import(&contents.transfer, archive.bytes, error) || FAIL_IN(error, "%s", path);
    file_unmap(&archive);
    return imported && count_entries(&contents, session, error);
}

static struct fatbin_report *run_on_cache(const char *archive, const struct fatbin_options *options,
                                          bool (*act)(struct session *session,
                                                      struct error *error)) {
    static const struct purpose purpose = {.name = "cache", .aim = AIM_LIST};
    struct session session;
    if (!loop_open(&session, &purpose, (const char *const[]){archive, NULL}, options))
        return NULL;
    loop_step(&session, act);
    return loop_close(&session);
}

struct fatbin_report *fatbin_cache_info(const struct fatbin_options *options) {
    return run_on_cache(NULL, options, describe);
}

struct fatbin_report *fatbin_cache_clean(const struct fatbin_options *options) {
    return run_on_cache(NULL, options, clean);
}

struct fatbin_report *fatbin_cache_export(const char *archive,
                                          const struct fatbin_options *options) {
    return run_on_cache(archive, options, export_archive);
}

struct fatbin_report *fatbin_cache_import(const char *archive,
                                          const struct fatbin_options *options) {
    return run_on_cache(archive, options, import_archive);
}
