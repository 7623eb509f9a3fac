/* Reading zip archives, zip64 included, from memory. */
#ifndef PACKAGE_ARCHIVE_ZIP_H
#define PACKAGE_ARCHIVE_ZIP_H

#include "package/archive/member.h"

enum zip_method {
    ZIP_STORED = 0,
    ZIP_DEFLATED = 8,
};

enum {
    ZIP_LOCAL_SIGNATURE = 0x04034B50,
    ZIP_CENTRAL_SIGNATURE = 0x02014B50,
    ZIP_END_SIGNATURE = 0x06054B50,
    ZIP64_END_SIGNATURE = 0x06064B50,
    ZIP64_LOCATOR_SIGNATURE = 0x07064B50,
    ZIP64_EXTRA_ID = 1,
};

struct zip_member {
    const char *name;
    unsigned flags;
    unsigned method;
    unsigned made_by; /* Its high byte says how to read `attributes`. */
    uint32_t attributes;
    uint32_t modified; /* MS-DOS date and time. */
    uint32_t crc;
    uint64_t size;
    uint64_t offset; /* Of its local header. */
    struct bytes stored;
};

struct zip {
    struct bytes file;
    VECTOR(struct zip_member) members;
};

bool zip_starts(struct bytes file);
/* Reads only the directory. */
bool zip_open(struct pool *pool, struct bytes file, struct zip *zip, struct error *error);
/* Checks the members' names and headers, and finds their stored bytes. */
bool zip_check(struct pool *pool, struct zip *zip, struct error *error);

/* NULL if there is none. */
struct zip_member *zip_find(const struct zip *zip, const char *name);

/* Inflates a checked member into the sink, tests its CRC, and finishes the sink. */
bool zip_extract(const struct zip_member *member, struct member_sink *sink, struct digest *digest,
                 struct mapping *binary, struct error *error);
/* The same into memory, for metadata. */
bool zip_read(struct pool *pool, const struct zip_member *member, struct bytes *content,
              struct error *error);

#endif
