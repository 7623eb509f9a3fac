/* Keeps a cache within its limit of size, by removing the entries that were used longest ago. */
#ifndef COMPILE_EVICTION_H
#define COMPILE_EVICTION_H

#include "compile/cache.h"
#include "compile/tally.h"

/* 10 GiB, unless another was set. */
uint64_t eviction_limit(const char *directory);
bool eviction_set_limit(const char *directory, uint64_t limit, struct error *error);

/* An entry goes if it was last used before `stale_ns`, or before `held_ns` while the cache is
 * larger than `size`. Both times are since 1970. */
struct eviction {
    int64_t stale_ns;
    int64_t held_ns;
    uint64_t size;
    bool dry_run;
    bool passes_over; /* An entry that cannot be removed, as another user's, is no error. */
};

/* `facts` has the count and the size of the entries, and gets what was removed. */
bool eviction_run(struct eviction eviction, cache_entry_list *entries, struct fatbin_cache *facts,
                  const struct fatbin_callbacks *monitor, struct error *error);
/* The rule that brings it within that limit, as far as the runs that hold it allow. */
struct eviction eviction_to_limit(const char *directory, uint64_t limit);

/* Until the hold ends, or for a week, no run's eviction takes an entry that is used from now on.
 * Gives NULL where the cache cannot be written. */
const char *eviction_hold(struct pool *pool, const char *directory);
/* At the end of a run, and before its hold ends: adds its counts, and evicts if that is due. A
 * failure leaves the cache larger, and is none of the run's. */
void eviction_settle(const char *directory, struct cache_tally run,
                     const struct fatbin_callbacks *monitor);

#endif
