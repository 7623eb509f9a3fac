#include "loader_cache.h"

#include <stdint.h>
#include <string.h>

#define CACHE_MAGIC "glibc-ld.so.cache1.1"

/* Its entries follow, in the loader's order. */
struct cache_header {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t count;
    uint32_t unused[6];
};

struct cache_entry {
    uint32_t flags; /* The second byte is 0 for a 32-bit library. */
    uint32_t name;
    uint32_t path;
    uint32_t unused[3];
};

static const char *text_at(const char *start, size_t size, uint32_t offset) {
    return offset < size && memchr(start + offset, 0, size - offset) ? start + offset : "";
}

/* An old glibc puts a cache of an older format first. */
const char *loader_cache_find(const char *cache, size_t size, const char *name) {
    const char *start = memmem(cache, size, CACHE_MAGIC, strlen(CACHE_MAGIC));
    struct cache_header header;
    struct cache_entry entry;
    size = start ? size - (size_t)(start - cache) : 0;
    if (size < sizeof header)
        return NULL;
    memcpy(&header, start, sizeof header);
    for (size_t i = 0; i < header.count && sizeof header + (i + 1) * sizeof entry <= size; i++) {
        memcpy(&entry, start + sizeof header + i * sizeof entry, sizeof entry);
        if (entry.flags >> 8 && strcmp(text_at(start, size, entry.name), name) == 0)
            return text_at(start, size, entry.path);
    }
    return NULL;
}
