/* What a cache has done for its users, and about how large it is. Each run adds its own counts.
 * They may be lost, and nothing but `cache info` and the time of the next eviction rests on them.
 */
#ifndef COMPILE_TALLY_H
#define COMPILE_TALLY_H

#include <stdint.h>

struct cache_tally {
    uint64_t hits;
    uint64_t misses;
    uint64_t saved_ms; /* Of processor time. */
    uint64_t size;
    uint64_t measured_at; /* When the size was last added up, in seconds since 1970; else 0. */
};

/* Zeros if there is none. */
struct cache_tally tally_read(const char *directory);
/* Gives the sum. A size that was measured replaces the old one. */
struct cache_tally tally_add(const char *directory, struct cache_tally more);

#endif
