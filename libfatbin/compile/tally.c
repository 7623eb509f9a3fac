#include "compile/tally.h"

#include "base/file.h"
#include "base/path.h"
#include "compile/cache.h"

/* docs/internals/formats.md has the layout. */
#define TALLY_MAGIC "FPTALLY1"
#define TALLY_NAME "tally"

struct cache_tally tally_read(const char *directory) {
    struct pool pool = {0};
    struct cache_tally tally = {0};
    struct bytes content;
    enum cache_reading reading =
        cache_read_file(&pool, directory, LEDGER_GROUP, TALLY_NAME, TALLY_MAGIC, &content);
    if (reading == CACHE_FILE_READ && content.size == sizeof tally)
        memcpy(&tally, content.data, sizeof tally);
    pool_free(&pool);
    return tally;
}

struct cache_tally tally_add(const char *directory, struct cache_tally more) {
    struct pool pool = {0};
    struct error ignored;
    intptr_t lock;
    const char *group = cache_create_group(&pool, directory, LEDGER_GROUP, &ignored);
    const char *lock_path = group ? path_join(&pool, group, "lock", &ignored) : NULL;
    bool is_locked = lock_path && file_lock(lock_path, &lock, &ignored);
    struct cache_tally sum = tally_read(directory);
    sum.hits += more.hits;
    sum.misses += more.misses;
    sum.saved_ms += more.saved_ms;
    sum.size = more.measured_at ? more.size : sum.size + more.size;
    sum.measured_at = more.measured_at ? more.measured_at : sum.measured_at;
    if (is_locked) {
        struct bytes parts[] = {bytes_of_text(TALLY_MAGIC), bytes_of(&sum, sizeof sum)};
        cache_write_file(directory, LEDGER_GROUP, TALLY_NAME,
                         &(bytes_list){parts, COUNT_OF(parts), COUNT_OF(parts)}, &ignored);
        file_unlock(lock);
    }
    pool_free(&pool);
    return sum;
}
