/* An entry of a sidecar store, which holds the compiled modules of one file.
 * docs/internals/formats.md has the layout. The sidecar library is built from this too, so it needs
 * only the C library. */
#ifndef SIDECAR_FORMAT_H
#define SIDECAR_FORMAT_H

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

#define SIDECAR_MAGIC "FPSIDEC1"
/* By the file's layout, and then by the entry's modules. */
#define SIDECAR_ENTRY_NAME "%016" PRIx64 "-%016" PRIx64 SIDECAR_ENTRY_ENDING
#define SIDECAR_ENTRY_ENDING ".entry"
/* An empty file. It says that the entry was compared in full with the file that has this size,
 * inode and change time. With zeros for those two, it tells only the size of the entry's file. */
#define SIDECAR_STAMP_NAME "%s.%" PRIu64 "-%" PRIu64 "-%" PRId64
/* The library exports this. One that lacks it knows a file by its modification time. */
#define SIDECAR_INTERFACE "fatpatch_sidecar_add_store_2"
/* The copy of the library that the loader preloads is STORE/preload/PLATFORM/NAME. AddressSanitizer
 * ends a program unless the first library has "libasan.so" in its name, lest that library replace
 * malloc. Ours does not replace it. */
#define SIDECAR_PRELOAD_DIRECTORY "preload"
#define SIDECAR_PRELOAD_NAME "fatpatch-sidecar-before-libasan.so"

enum {
    /* Up to this size, all of a file's modules are compared at every start. */
    SIDECAR_ALWAYS_COMPARED_SIZE = 4 << 20,
    SIDECAR_ALIGNMENT = 64,
    SIDECAR_HEAD_SIZE = 1024,
    SIDECAR_WRAPPER_MAGIC = 0x466243B1,
};

struct sidecar_hash {
    uint64_t low;
    uint64_t high;
};

/* The modules follow it, then the cubins, then the path. Together they are the index. */
struct sidecar_entry {
    char magic[8];
    uint64_t checksum; /* Of the rest of the index. */
    uint64_t size;
    uint64_t layout; /* 0 if no module has a slot. */
    uint64_t module_count;
    uint64_t cubin_count;
    uint64_t path_size; /* With a NUL. */
};

/* They are sorted by the original's size and hash. Addresses count from the file's base in memory.
 */
struct sidecar_module {
    uint64_t original_size; /* Of a fatbin, or of PTX text. */
    struct sidecar_hash original;
    uint64_t head; /* A hash of the original's first SIDECAR_HEAD_SIZE bytes. */
    uint64_t slot; /* The address of its wrapper's pointer; 0 if it has none. */
    uint64_t address;
    uint64_t offset; /* Of the fatbin that takes its place, in the entry. */
    uint64_t size;
    uint64_t checksum;
    uint32_t first_cubin; /* These describe that fatbin's last entries. */
    uint32_t cubin_count;
};

struct sidecar_cubin {
    uint16_t gpu;
    uint8_t suffix;
    uint8_t ptxas_major;
    uint16_t ptxas_minor;
    uint16_t ptxas_patch;
};

/* It guards against accidents only. Whoever can write to a store can put any code there. */
struct sidecar_hash sidecar_hash(const void *data, size_t size);

static inline bool sidecar_hash_equal(struct sidecar_hash a, struct sidecar_hash b) {
    return a.low == b.low && a.high == b.high;
}

static inline uint64_t sidecar_head(const void *original, uint64_t size) {
    return sidecar_hash(original, size < SIDECAR_HEAD_SIZE ? size : SIDECAR_HEAD_SIZE).low;
}

/* Of an ELF file's program headers, or a PE file's section table. Both can be read from memory. */
static inline uint64_t sidecar_layout(const void *table, size_t size) {
    return sidecar_hash(table, size).low | 1;
}

/* Whether it is a name that we give to an entry. Other files may share the store's directory. */
bool sidecar_is_entry_name(const char *name);

uint64_t sidecar_index_size(const struct sidecar_entry *entry);
uint64_t sidecar_index_checksum(const struct sidecar_entry *entry);
/* NULL unless the bytes, which must be aligned, are a whole entry of this version. It reads only
 * the index. */
const struct sidecar_entry *sidecar_entry_check(const void *data, size_t size);

static inline const struct sidecar_module *sidecar_modules(const struct sidecar_entry *entry) {
    return (const struct sidecar_module *)(entry + 1);
}

static inline const struct sidecar_cubin *sidecar_cubins(const struct sidecar_entry *entry) {
    return (const struct sidecar_cubin *)(sidecar_modules(entry) + entry->module_count);
}

/* Of the file that it was made from: from the store's parent if it lies under that. */
static inline const char *sidecar_path(const struct sidecar_entry *entry) {
    return (const char *)(sidecar_cubins(entry) + entry->cubin_count);
}

static inline const void *sidecar_fatbin(const struct sidecar_entry *entry,
                                         const struct sidecar_module *module) {
    return (const char *)entry + module->offset;
}

bool sidecar_fatbin_is_whole(const struct sidecar_entry *entry,
                             const struct sidecar_module *module);

/* What is looked for. Its hash is worked out only once a module has its size. */
struct sidecar_query {
    const void *original;
    uint64_t size;
    bool is_hashed;
    struct sidecar_hash hash;
};

/* The first module with this original; NULL if there is none. */
const struct sidecar_module *sidecar_find(const struct sidecar_entry *entry,
                                          struct sidecar_query *query);

#endif
