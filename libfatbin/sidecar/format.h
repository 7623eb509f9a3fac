/* The files of a sidecar store that a process reads. docs/internals/formats.md has their layout.
 * The sidecar library is built from this too, so it needs only the C library. */
#ifndef SIDECAR_FORMAT_H
#define SIDECAR_FORMAT_H

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

/* All of a store but its libraries lies in a directory that is named by the format's version. */
#define SIDECAR_DATA "v2"
#define SIDECAR_LAYOUTS SIDECAR_DATA "/layouts"
#define SIDECAR_PACKS SIDECAR_DATA "/packs"
#define SIDECAR_STAMPS SIDECAR_DATA "/stamps"

#define SIDECAR_NUMBER "%016" PRIx64
/* This takes the store's path, and a key's text twice. */
#define SIDECAR_PACKS_OF_KEY "%s/" SIDECAR_PACKS "/%.2s/%s"
#define SIDECAR_PACK_NAME "%u-" SIDECAR_NUMBER /* By the driver that it needs, and its hash. */
#define SIDECAR_PACK_ENDING ".pack"
/* A stamp holds a key's text. It says that the file with this size, inode and change time was read
 * in full, as the shape or the pack with that hash, and gave that key. */
#define SIDECAR_STAMP "%s/" SIDECAR_STAMPS "/" SIDECAR_NUMBER "-%" PRIu64 "-%" PRIu64 "-%" PRId64

#define SIDECAR_PACK_MAGIC "FPSPACK2"
/* The library exports this. One that lacks it reads only stores of version 1. */
#define SIDECAR_INTERFACE "fatpatch_sidecar_add_store_2"
/* The copy of the library that the loader preloads is STORE/preload/PLATFORM/NAME. AddressSanitizer
 * ends a program unless the first library has "libasan.so" in its name, lest that library replace
 * malloc. Ours does not replace it. */
#define SIDECAR_PRELOAD_DIRECTORY "preload"
#define SIDECAR_PRELOAD_NAME "fatpatch-sidecar-before-libasan.so"

enum {
    /* Up to this size, modules and packs are read in full at every start, and get no stamp. */
    SIDECAR_ALWAYS_READ_SIZE = 4 << 20,
    SIDECAR_ALIGNMENT = 64,
    SIDECAR_FATBIN_HEADER_SIZE = 16,
    SIDECAR_WRAPPER_MAGIC = 0x466243B1,
    SIDECAR_NUMBER_DIGITS = 16,
    SIDECAR_KEY_DIGITS = 32,
};

struct sidecar_hash {
    uint64_t low;
    uint64_t high;
};

/* It guards against accidents only. Whoever can write to a store can put any code there. */
struct sidecar_hash sidecar_hash(const void *data, size_t size);

static inline bool sidecar_hash_equal(struct sidecar_hash a, struct sidecar_hash b) {
    return a.low == b.low && a.high == b.high;
}

/* A key names a sequence of original modules: the wrapped ones of a file, or one other. It starts
 * as zeros, and takes each module's hash in turn. */
static inline struct sidecar_hash sidecar_key_add(struct sidecar_hash key,
                                                  struct sidecar_hash module) {
    const struct sidecar_hash both[] = {key, module};
    return sidecar_hash(both, sizeof both);
}

struct sidecar_key_text {
    char text[SIDECAR_KEY_DIGITS + 1];
};

struct sidecar_key_text sidecar_key_text(struct sidecar_hash key);
/* These read the digits at the start of a text. */
bool sidecar_read_number(const char *text, uint64_t *number);
bool sidecar_read_key(const char *text, struct sidecar_hash *key);

/* Of an ELF file's program headers, or a PE file's section table. Both can be read from memory. */
static inline uint64_t sidecar_layout(const void *table, size_t size) {
    return sidecar_hash(table, size).low | 1;
}

/* A shape is a list of these, by slot, and is named by its hash. Addresses count from the file's
 * base in memory. */
struct sidecar_wrapper {
    uint64_t slot; /* The address of its pointer. */
    uint64_t address;
    uint64_t size;
};

/* The number of its wrappers; 0 unless the bytes are the shape of that name. */
size_t sidecar_shape_check(const void *data, size_t size, const char *name);

/* A pack has the fatbins for a key. The modules follow it, in the key's order, then the cubins, and
 * then the fatbins. */
struct sidecar_pack {
    char magic[8];
    struct sidecar_hash key;
    uint64_t module_count;
    uint64_t cubin_count;
};

struct sidecar_module {
    uint64_t offset; /* Of the fatbin that takes the original's place. */
    uint64_t size;
    uint32_t first_cubin; /* These describe that fatbin's last entries. */
    uint32_t cubin_count; /* With none, the pack has nothing for the module. */
};

struct sidecar_cubin {
    uint16_t gpu;
    uint8_t suffix;
    uint8_t ptxas_major;
    uint16_t ptxas_minor;
    uint16_t ptxas_patch;
};

/* False unless it is a name that we give to a pack. */
bool sidecar_read_pack_name(const char *name, unsigned *driver, uint64_t *hash);
/* NULL unless the bytes, which must be aligned, have the form of a pack. It reads only the index;
 * the hash in its name covers the rest. */
const struct sidecar_pack *sidecar_pack_check(const void *data, size_t size,
                                              struct sidecar_hash key);

static inline const struct sidecar_module *sidecar_modules(const struct sidecar_pack *pack) {
    return (const struct sidecar_module *)(pack + 1);
}

static inline const struct sidecar_cubin *sidecar_cubins(const struct sidecar_pack *pack) {
    return (const struct sidecar_cubin *)(sidecar_modules(pack) + pack->module_count);
}

/* These two order cubins. Of several for one architecture, the newest ptxas's is used. */
static inline uint32_t sidecar_cubin_arch(struct sidecar_cubin cubin) {
    return (uint32_t)cubin.gpu << 8 | cubin.suffix;
}

static inline uint64_t sidecar_cubin_release(struct sidecar_cubin cubin) {
    return (uint64_t)cubin.ptxas_major << 32 | (uint64_t)cubin.ptxas_minor << 16 |
           cubin.ptxas_patch;
}

/* The size of the fatbin entry that starts there; 0 if it does not fit. */
uint64_t sidecar_entry_size(const void *entry, uint64_t room);
/* Where a stored fatbin's last `count` entries start; 0 if it has fewer, or is damaged. */
uint64_t sidecar_cubins_offset(const void *fatbin, uint64_t size, uint32_t count);

#endif
