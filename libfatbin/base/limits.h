/* The most that an input may hold, so that a small file cannot cost much time or memory.
 * docs/internals/guarantees.md compares each with real inputs. */
#ifndef BASE_LIMITS_H
#define BASE_LIMITS_H

#include "base/bytes.h"
#include "base/error.h"

#include <inttypes.h>

#define LIMIT_ENTRY_SIZE GIB            /* Decompressed. */
#define LIMIT_UNPACKED_SIZE (64 * GIB)  /* Of a file's entries. */
#define LIMIT_ARCHIVE_SIZE (256 * GIB)  /* Of an archive's members, those of its archives too. */
#define LIMIT_METADATA_SIZE (128 * MIB) /* Of a RECORD or the like, and of all names. */
#define LIMIT_ALL_METADATA_SIZE (512 * MIB)
#define LIMIT_LOOSE_SIZE (2 * GIB) /* Of a file's code outside fatbins, decompressed. */

enum {
    LIMIT_ENTRIES = 1000,   /* In a fatbin. */
    LIMIT_MODULES = 250000, /* In a file. */

    LIMIT_LOADERS = 250,
    LIMIT_SECTIONS = 10000,
    LIMIT_OBJECT_SECTIONS = 2000000, /* An object file has some for each function. */
    LIMIT_SEGMENTS = 250,
    LIMIT_STREAMS = 100000,    /* Compressed ones, in a binary's data. */
    LIMIT_MEMBERS = 500000,    /* In an archive, and rows in a RECORD. */
    LIMIT_GPU_MEMBERS = 20000, /* Those that are kept for a closer look, each as a mapping. */
    LIMIT_DEPTH = 8,           /* Of archives in archives. */
    LIMIT_LINKS = 40,          /* Symbolic links in a row, as the kernel's. */
    LIMIT_JSON_VALUES = 4000000,
};

/* `what` completes "it has more than 1000 ". */
static inline bool within_limit(uint64_t amount, uint64_t limit, const char *what,
                                struct error *error) {
    return amount <= limit ||
           FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                     "pass it over with --exclude, and report it if it is a real build",
                     "it has more than %" PRIu64 " %s, which is fatpatch's limit", limit, what);
}

#endif
