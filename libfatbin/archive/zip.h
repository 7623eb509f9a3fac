/* Reading zip archives, zip64 included, from memory. */
#ifndef ARCHIVE_ZIP_H
#define ARCHIVE_ZIP_H

#include "archive/member.h"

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
    ZIP_LOCAL_HEADER_SIZE = 30,
    ZIP64_EXTRA_ID = 1,
    ZIP_FLAG_ENCRYPTED = 0x1,
    ZIP_FLAG_DESCRIPTOR = 0x8,
    ZIP_FLAG_UTF8 = 0x800,
};

struct zip_member {
    const char *name;
    unsigned version_needed;
    unsigned flags;
    unsigned method;
    unsigned made_by; /* Its high byte says how to read `attributes`. */
    uint32_t attributes;
    uint32_t modified; /* MS-DOS date and time. */
    uint32_t crc;
    uint64_t size;
    uint64_t offset; /* Of its local header. */
    struct bytes stored;
    unsigned internal_attributes;
    struct bytes extras; /* In the directory. */
    struct bytes local_extras;
    struct bytes comment;
};

struct zip {
    struct bytes file;
    VECTOR(struct zip_member) members;
    struct bytes comment;
    struct bytes before_directory; /* All that comes before it. */
    struct bytes trailer;          /* All that follows the archive. */
};

bool zip_starts(struct bytes file);
/* Whether its directory, as far as that can be read, has a name that passes the test, which may be
 * NULL. */
bool zip_has(struct bytes file, bool (*test)(struct bytes name));
/* Finds a zip that ends after `from`, and gives the file from where that zip's offsets count. */
bool zip_find_start(struct bytes file, size_t from, struct bytes *zip);
/* Reads the directory, checks the members' headers, and finds their stored bytes. */
bool zip_open(struct pool *pool, struct bytes file, struct budget *budget, struct zip *zip,
              struct error *error);
/* Fails if a member is encrypted, or compressed in a way that installers do not read. */
bool zip_check_readable(const struct zip *zip, struct error *error);
/* NULL if there is none. */
const struct zip_member *zip_find(const struct zip *zip, const char *name);

/* Lists one member for each of the zip's, which lies in `archive`. */
bool zip_unpack(const struct zip *zip, struct blob *archive, const struct unpacking *unpacking,
                struct error *error);
/* One member, with its CRC tested. `archive` may be NULL; with it, a stored member is not copied.
 */
struct blob *zip_extract(const struct zip_member *stored, struct blob *archive,
                         struct error *error);
/* The same into memory, for metadata. */
bool zip_read(struct pool *pool, const struct zip_member *member, struct bytes *content,
              struct error *error);

#endif
