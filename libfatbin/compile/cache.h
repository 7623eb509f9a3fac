/* Compressed cubins on disk, named by the hash of all that went into them. Entries appear by
 * rename and are checked when read, so runs share a cache with no lock. */
#ifndef COMPILE_CACHE_H
#define COMPILE_CACHE_H

#include "base/digest.h"
#include "base/pool.h"

#define LEDGER_GROUP "fatpatch-ledger"
#define PROBES_GROUP "probes"

struct cache_value {
    struct bytes compressed;
    uint64_t plain_size;
};

/* Where a run looks for entries, in this order. */
struct caches {
    const char *own; /* NULL for none. */
    string_list read_only;
};

/* `chosen`, else FATPATCH_CACHE_DIR, else the user's cache. Sets NULL if there is no place. */
bool cache_locate(struct pool *pool, const char *chosen, const char **directory,
                  struct error *error);

/* Lists those `chosen`, up to a NULL; else those in FATPATCH_READ_CACHES. */
bool cache_locate_read_only(struct pool *pool, const char *const *chosen, string_list *directories,
                            struct error *error);

/* An entry that is missing, unreadable or damaged is a miss. */
bool cache_peek(struct pool *pool, const char *directory, const struct digest *key,
                struct cache_value *value);
/* The same, but a hit counts as a use, which keeps the entry from being cleaned. */
bool cache_load(struct pool *pool, const char *directory, const struct digest *key,
                struct cache_value *value);
bool cache_store(const char *directory, const struct digest *key, struct cache_value value,
                 struct error *error);

/* The same for the content of an entry's file. Only the first of those whose keys start with the
 * same byte has to make their directory, and to clear it of what killed runs left. */
bool cache_store_parsed(const char *directory, const struct digest *key, struct bytes content,
                        bool is_first, struct error *error);
/* Of its file. */
uint64_t cache_entry_size(struct cache_value value);

/* Makes `group` in the cache, for all who may use that, and gives its path. */
const char *cache_create_group(struct pool *pool, const char *directory, const char *group,
                               struct error *error);
/* Puts a file at `group`/`name` in the cache, for all who may use that. */
bool cache_write_file(const char *directory, const char *group, const char *name,
                      const bytes_list *parts, struct error *error);

enum cache_reading {
    CACHE_FILE_READ,
    CACHE_FILE_MISSING,
    CACHE_FILE_UNFIT, /* Unreadable, too large for one of ours, or without the magic. */
};

/* Reads a small file that cache_write_file has put there, and gives what follows its magic. */
enum cache_reading cache_read_file(struct pool *pool, const char *directory, const char *group,
                                   const char *name, const char *magic, struct bytes *content);
/* Clears what killed runs left in the groups that are written last, since the next run may have
 * nothing to write there. */
bool cache_sweep(struct pool *pool, const char *directory, struct error *error);

/* ---- For looking after the cache ---- */

struct cache_entry {
    const char *path;
    struct digest key;
    uint64_t size;
    int64_t used_ns; /* Since 1970. */
};

typedef VECTOR(struct cache_entry) cache_entry_list;

/* Lists the entries of `facts->directory` in the order of their keys, by their names alone.
 * Sets their count and their size in `facts`. */
bool cache_list(struct pool *pool, struct fatbin_cache *facts, cache_entry_list *entries,
                const struct fatbin_callbacks *monitor, struct error *error);
/* Other programs name their files by SHA-256 too. */
bool cache_entry_is_ours(const struct cache_entry *entry);
/* Checks the content of an entry's file. The value points into it. */
bool cache_parse(const struct digest *key, struct bytes content, struct cache_value *value);

#endif
