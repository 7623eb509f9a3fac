#include "compile/eviction.h"

#include "base/file.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"

/* docs/internals/formats.md has the layout. */
#define LIMIT_MAGIC "FPLIMIT1"
#define LIMIT_NAME "limit"
#define HOLD_PREFIX "hold-"

#define DEFAULT_LIMIT (10 * GIB)
#define DAY_SECONDS ((int64_t)86400)
/* Long enough for the job that patches to get its turn on a cluster, after its shards. */
#define HOLD_SECONDS (7 * DAY_SECONDS)

uint64_t eviction_limit(const char *directory) {
    struct pool pool = {0};
    struct bytes content;
    enum cache_reading reading =
        cache_read_file(&pool, directory, LEDGER_GROUP, LIMIT_NAME, LIMIT_MAGIC, &content);
    /* A limit that cannot be read may have been far above the default. */
    uint64_t limit = reading == CACHE_FILE_MISSING ? DEFAULT_LIMIT : UINT64_MAX;
    if (reading == CACHE_FILE_READ && content.size == sizeof limit)
        limit = load64(content.data);
    pool_free(&pool);
    return limit;
}

bool eviction_set_limit(const char *directory, uint64_t limit, struct error *error) {
    struct bytes parts[] = {bytes_of_text(LIMIT_MAGIC), bytes_of(&limit, sizeof limit)};
    return cache_write_file(directory, LEDGER_GROUP, LIMIT_NAME,
                            &(bytes_list){parts, COUNT_OF(parts), COUNT_OF(parts)}, error);
}

static int compare_oldest_first(const void *a, const void *b) {
    const struct cache_entry *first = a;
    const struct cache_entry *second = b;
    return first->used_ns != second->used_ns ? COMPARE(first->used_ns, second->used_ns)
                                             : strcmp(first->path, second->path);
}

static void uncount(struct fatbin_cache *facts, const struct cache_entry *entry) {
    facts->entries--;
    facts->size -= entry->size;
}

/* Directories stay: a run beside us may be about to store an entry in one. */
bool eviction_run(struct eviction eviction, cache_entry_list *entries, struct fatbin_cache *facts,
                  const struct fatbin_callbacks *monitor, struct error *error) {
    uint64_t size = facts->size;
    VECTOR_SORT(entries, compare_oldest_first);
    FOR_EACH (entry, entries) {
        bool makes_room = size > eviction.size && entry->used_ns < eviction.held_ns;
        if (!makes_room && entry->used_ns >= eviction.stale_ns)
            break;
        if (!monitor_continue(monitor, error))
            return false;
        /* Another user's entry still takes its room. */
        if (!file_may_be_read(entry->path))
            continue;
        if (!cache_entry_is_ours(entry)) {
            size -= entry->size;
            uncount(facts, entry);
            continue;
        }
        if (!eviction.dry_run && !file_delete(entry->path, error)) {
            if (eviction.passes_over)
                continue;
            return false;
        }
        size -= entry->size;
        if (!eviction.dry_run)
            uncount(facts, entry);
        facts->affected_entries++;
        facts->affected_size += entry->size;
    }
    return true;
}

/* The times of holds and of entries come from one clock, which is the file system's. */
static int64_t find_oldest_hold(const char *directory) {
    struct pool pool = {0};
    struct error ignored;
    string_list paths = {0};
    int64_t expired_ns = (time(NULL) - HOLD_SECONDS) * NS_PER_SECOND;
    const char *group = path_join(&pool, directory, LEDGER_GROUP, &ignored);
    bool is_listed = group && (file_info(group).kind == FILE_MISSING ||
                               directory_list(&pool, group, &paths, &ignored));
    int64_t oldest = is_listed ? INT64_MAX : INT64_MIN;
    FOR_EACH (path, &paths) {
        struct file_info info = file_link_info(*path);
        if (!text_starts_with(path_name(*path), HOLD_PREFIX) || info.kind != FILE_REGULAR ||
            info.size)
            continue;
        if (info.modified_ns < expired_ns)
            file_remove(*path);
        else
            oldest = MIN(oldest, info.modified_ns);
    }
    pool_free(&pool);
    return oldest;
}

struct eviction eviction_to_limit(const char *directory, uint64_t limit) {
    return (struct eviction){INT64_MIN, find_oldest_hold(directory), limit, .passes_over = true};
}

const char *eviction_hold(struct pool *pool, const char *directory) {
    struct error ignored;
    struct {
        double seconds;
        int64_t now;
        const void *address;
    } unique = {system_seconds(), time(NULL), pool};
    struct digest digest = digest_of(bytes_of(&unique, sizeof unique));
    const char *name = pool_format(pool, &ignored, HOLD_PREFIX "%.16s", digest_hex(&digest).text);
    const char *path =
        name ? pool_format(pool, &ignored, "%s/" LEDGER_GROUP "/%s", directory, name) : NULL;
    return path && cache_write_file(directory, LEDGER_GROUP, name, &(bytes_list){0}, &ignored)
               ? path
               : NULL;
}

void eviction_settle(const char *directory, struct cache_tally run,
                     const struct fatbin_callbacks *monitor) {
    struct cache_tally sum = tally_add(directory, run);
    uint64_t limit = eviction_limit(directory);
    uint64_t now = (uint64_t)time(NULL);
    /* A run that was killed has added entries and no counts. */
    bool is_due = sum.size > limit || now - sum.measured_at > DAY_SECONDS;
    if (!run.size || !is_due)
        return;
    struct pool pool = {0};
    struct error ignored;
    struct fatbin_cache facts = {.directory = directory};
    cache_entry_list entries = {0};
    if (cache_list(&pool, &facts, &entries, monitor, &ignored)) {
        /* With a tenth to spare, not every run has to list the cache. */
        uint64_t goal = facts.size > limit ? limit - limit / 10 : limit;
        eviction_run(eviction_to_limit(directory, goal), &entries, &facts, monitor, &ignored);
        tally_add(directory, (struct cache_tally){.size = facts.size, .measured_at = now});
    }
    pool_free(&pool);
}
