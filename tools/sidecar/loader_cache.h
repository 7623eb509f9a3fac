/* glibc's /etc/ld.so.cache. */
#ifndef SIDECAR_LOADER_CACHE_H
#define SIDECAR_LOADER_CACHE_H

#include <stddef.h>

/* The path of the 64-bit library that the loader takes for this name; NULL if there is none. */
const char *loader_cache_find(const char *cache, size_t size, const char *name);

#endif
