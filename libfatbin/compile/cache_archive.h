/* The cache as one file, for a machine with no network. docs/internals/cache.md has the layout.
 * An archive holds keys and no names, so it cannot choose where anything is written. */
#ifndef COMPILE_CACHE_ARCHIVE_H
#define COMPILE_CACHE_ARCHIVE_H

#include "base/draft.h"
#include "compile/cache.h"

#define CACHE_ARCHIVE_MAGIC "FPEXPORT"

struct cache_transfer {
    struct fatbin_cache *facts; /* Names the cache, and takes the counts. */
    const struct fatbin_callbacks *monitor;
    bool dry_run;
    unsigned threads;
};

/* Writes the sound entries into the empty draft, which a dry run does not need. */
bool cache_export(const struct cache_transfer *transfer, const cache_entry_list *entries,
                  struct draft *draft, struct error *error);
/* Whether the bytes are one whole archive, or several in a row. */
bool cache_check_archives(struct bytes archives, struct error *error);
/* Stores their sound entries that the cache lacks. */
bool cache_import(const struct cache_transfer *transfer, struct bytes archives,
                  struct error *error);

#endif
