/* Writing zip archives in the plain form that PyPI and uv demand: no data descriptors, comments or
 * stray extras. libarchive always writes descriptors, which is why this exists. */
#ifndef PACKAGE_ARCHIVE_ZIP_WRITER_H
#define PACKAGE_ARCHIVE_ZIP_WRITER_H

#include "package/archive/zip.h"

/* Set the first four fields, and zero the rest. The draft must be empty. */
struct zip_writer {
    struct pool *pool;
    struct draft *draft;
    unsigned threads;
    const struct fatbin_callbacks *monitor;
    VECTOR(struct zip_member) written;
};

/* Copies a checked member, still compressed. */
bool zip_copy(struct zip_writer *writer, struct zip_member member, struct error *error);
/* Adds content with the name, method, mode and time of `model`. */
bool zip_add(struct zip_writer *writer, struct zip_member model, struct bytes content,
             struct error *error);
/* Writes the directory, then reads the archive back and checks its structure. */
bool zip_finish(struct zip_writer *writer, struct error *error);

/* Clamped to the years that zip can hold. */
uint32_t zip_time(int64_t unix_seconds);

#endif
