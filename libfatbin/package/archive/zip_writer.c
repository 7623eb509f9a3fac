#include "package/archive/zip_writer.h"

#include "base/stream.h"
#include "base/system.h"
#include "package/archive/deflate.h"

#include <libdeflate.h>

enum {
    VERSION_PLAIN = 20,
    VERSION_ZIP64 = 45,
    FLAG_UTF8 = 0x800,
};

static uint64_t narrowed(uint64_t value, bool wide) {
    return wide ? UINT32_MAX : value;
}

/* Decided from the plain size, with room for deflate to grow it, so that the local header keeps
 * its length when the real sizes are filled in. */
static bool has_wide_sizes(const struct zip_member *member) {
    return member->size >= UINT32_MAX - UINT32_MAX / 64 || member->stored.size >= UINT32_MAX;
}

static unsigned flags_for(const char *name) {
    while (*name && (unsigned char)*name < 0x80)
        name++;
    return *name ? FLAG_UTF8 : 0;
}

/* The fields that the local and the central header share. */
static void append_shared_fields(struct buffer *header, const struct zip_member *member,
                                 size_t wide_fields) {
    bool wide = has_wide_sizes(member);
    buffer_integer(header, wide || member->offset >= UINT32_MAX ? VERSION_ZIP64 : VERSION_PLAIN, 2);
    buffer_integer(header, flags_for(member->name), 2);
    buffer_integer(header, member->method, 2);
    buffer_integer(header, member->modified, 4);
    buffer_integer(header, member->crc, 4);
    buffer_integer(header, narrowed(member->stored.size, wide), 4);
    buffer_integer(header, narrowed(member->size, wide), 4);
    buffer_integer(header, strlen(member->name), 2);
    buffer_integer(header, wide_fields ? 4 + 8 * wide_fields : 0, 2);
}

static void append_name_and_extra(struct buffer *header, const struct zip_member *member,
                                  size_t wide_fields) {
    buffer_append(header, bytes_of_text(member->name));
    if (wide_fields) {
        buffer_integer(header, ZIP64_EXTRA_ID, 2);
        buffer_integer(header, 8 * wide_fields, 2);
    }
    if (wide_fields >= 2) {
        buffer_integer(header, member->size, 8);
        buffer_integer(header, member->stored.size, 8);
    }
    if (wide_fields % 2)
        buffer_integer(header, member->offset, 8);
}

static bool write_local_header(struct zip_writer *writer, const struct zip_member *member,
                               struct error *error) {
    if (strlen(member->name) > UINT16_MAX)
        return FAIL(error, FATBIN_ERROR_UNSUPPORTED, "a member's new name is too long for zip");
    struct pool pool = {0};
    struct buffer header = {.pool = &pool, .error = error};
    size_t wide_fields = has_wide_sizes(member) ? 2 : 0;
    buffer_integer(&header, ZIP_LOCAL_SIGNATURE, 4);
    append_shared_fields(&header, member, wide_fields);
    append_name_and_extra(&header, member, wide_fields);
    bool written =
        !header.failed &&
        (member->offset == draft_size(writer->draft)
             ? draft_append(writer->draft, buffer_bytes(&header), error)
             : draft_overwrite(writer->draft, member->offset, buffer_bytes(&header), error));
    pool_free(&pool);
    return written;
}

bool zip_copy(struct zip_writer *writer, struct zip_member member, struct error *error) {
    member.offset = draft_size(writer->draft);
    return write_local_header(writer, &member, error) &&
           stream_append(writer->draft, member.stored, writer->monitor, error) &&
           VECTOR_PUSH(writer->pool, error, &writer->written, member);
}

bool zip_add(struct zip_writer *writer, struct zip_member member, struct bytes content,
             struct error *error) {
    member.size = content.size;
    member.stored = content;
    if (member.method == ZIP_STORED) {
        member.crc = libdeflate_crc32(0, content.data, content.size);
        return zip_copy(writer, member, error);
    }
    member.offset = draft_size(writer->draft);
    if (!write_local_header(writer, &member, error))
        return false;
    uint64_t start = draft_size(writer->draft);
    if (!deflate_append(writer->draft, content, writer->threads, writer->monitor, &member.crc,
                        error))
        return false;
    member.stored = bytes_of(NULL, draft_size(writer->draft) - start);
    return write_local_header(writer, &member, error) &&
           VECTOR_PUSH(writer->pool, error, &writer->written, member);
}

static void append_central_header(struct buffer *directory, const struct zip_member *member) {
    bool wide_offset = member->offset >= UINT32_MAX;
    size_t wide_fields = (has_wide_sizes(member) ? 2U : 0U) + wide_offset;
    buffer_integer(directory, ZIP_CENTRAL_SIGNATURE, 4);
    buffer_integer(directory, member->made_by, 2);
    append_shared_fields(directory, member, wide_fields);
    buffer_integer(directory, 0, 6); /* No comment, disk 0, no internal attributes. */
    buffer_integer(directory, member->attributes, 4);
    buffer_integer(directory, narrowed(member->offset, wide_offset), 4);
    append_name_and_extra(directory, member, wide_fields);
}

static void append_end(struct buffer *directory, uint64_t count, uint64_t offset) {
    uint64_t size = directory->content.count;
    if (count >= UINT16_MAX || size >= UINT32_MAX || offset >= UINT32_MAX) {
        buffer_integer(directory, ZIP64_END_SIGNATURE, 4);
        buffer_integer(directory, 44, 8); /* The size of the rest of this record. */
        buffer_integer(directory, VERSION_ZIP64, 2);
        buffer_integer(directory, VERSION_ZIP64, 2);
        buffer_integer(directory, 0, 8); /* Two disk numbers. */
        buffer_integer(directory, count, 8);
        buffer_integer(directory, count, 8);
        buffer_integer(directory, size, 8);
        buffer_integer(directory, offset, 8);
        buffer_integer(directory, ZIP64_LOCATOR_SIGNATURE, 4);
        buffer_integer(directory, 0, 4);
        buffer_integer(directory, offset + size, 8);
        buffer_integer(directory, 1, 4); /* The number of disks. */
    }
    buffer_integer(directory, ZIP_END_SIGNATURE, 4);
    buffer_integer(directory, 0, 4);
    buffer_integer(directory, MIN(count, UINT16_MAX), 2);
    buffer_integer(directory, MIN(count, UINT16_MAX), 2);
    buffer_integer(directory, MIN(size, UINT32_MAX), 4);
    buffer_integer(directory, MIN(offset, UINT32_MAX), 4);
    buffer_integer(directory, 0, 2); /* No comment. */
}

/* Deflated members were inflated again as they were made; the others are compared here. */
static bool reads_back(const struct zip_writer *writer, struct bytes file, struct error *error) {
    struct pool pool = {0};
    struct zip zip;
    bool sound =
        zip_open(&pool, file, &zip, error) && zip_check(&pool, &zip, error) &&
        (zip.members.count == writer->written.count || FAIL_DAMAGED(error, "members are lost"));
    for (size_t i = 0; sound && i < zip.members.count; i++) {
        const struct zip_member *meant = &writer->written.items[i];
        const struct zip_member *found = &zip.members.items[i];
        sound = (found->crc == meant->crc && found->size == meant->size &&
                 (meant->stored.data ? bytes_equal(found->stored, meant->stored)
                                     : found->stored.size == meant->stored.size)) ||
                FAIL_DAMAGED(error, "the member %s differs", meant->name);
    }
    pool_free(&pool);
    return sound || error_blame_output(error);
}

bool zip_finish(struct zip_writer *writer, struct error *error) {
    struct buffer directory = {.pool = writer->pool, .error = error};
    FOR_EACH (member, &writer->written)
        append_central_header(&directory, member);
    append_end(&directory, writer->written.count, draft_size(writer->draft));
    struct mapping written = {0};
    bool finished =
        !directory.failed && draft_append(writer->draft, buffer_bytes(&directory), error) &&
        draft_map(writer->draft, &written, error) && reads_back(writer, written.bytes, error);
    file_unmap(&written);
    return finished;
}

uint32_t zip_time(int64_t unix_seconds) {
    const int64_t start_of_1980 = 315532800;
    const int64_t end_of_2107 = 4354819199;
    struct tm time = system_calendar(MIN(MAX(unix_seconds, start_of_1980), end_of_2107));
    return (uint32_t)(time.tm_year - 80) << 25 |
           (uint32_t)((time.tm_mon + 1) << 21 | time.tm_mday << 16 | time.tm_hour << 11 |
                      time.tm_min << 5 | time.tm_sec / 2);
}
