#include "package/archive/zip.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <zlib.h>

enum {
    END_SIZE = 22,
    LOCATOR_SIZE = 20,
    LOCAL_HEADER_SIZE = 30,
    FLAG_ENCRYPTED = 0x1,
    INFLATE_BLOCK = 256 * 1024,
};

struct directory {
    uint64_t count;
    uint64_t size;
    uint64_t offset;
};

bool zip_starts(struct bytes file) {
    return file.size >= 4 && load32(file.data) == ZIP_LOCAL_SIGNATURE;
}

/* The end record is last, but for a comment whose length it states. */
static bool find_end(struct bytes file, uint64_t *end) {
    for (uint64_t comment = 0; comment <= UINT16_MAX && END_SIZE + comment <= file.size;
         comment++) {
        *end = file.size - END_SIZE - comment;
        if (load32(file.data + *end) == ZIP_END_SIGNATURE &&
            load16(file.data + *end + 20) == comment)
            return true;
    }
    return false;
}

static bool find_directory(struct bytes file, struct directory *directory) {
    uint64_t end;
    if (!find_end(file, &end))
        return false;
    const uint8_t *record = file.data + end;
    *directory = (struct directory){load16(record + 10), load32(record + 12), load32(record + 16)};
    if (end < LOCATOR_SIZE || load32(record - LOCATOR_SIZE) != ZIP64_LOCATOR_SIGNATURE)
        return true;
    struct bytes wide;
    if (!bytes_slice(file, load64(record - LOCATOR_SIZE + 8), 56, &wide) ||
        load32(wide.data) != ZIP64_END_SIGNATURE)
        return false;
    *directory =
        (struct directory){load64(wide.data + 32), load64(wide.data + 40), load64(wide.data + 48)};
    return true;
}

/* The zip64 extra holds, in this order, those fields that did not fit. */
static bool widen(struct reader extras, struct zip_member *member) {
    while (extras.rest.size >= 4) {
        uint64_t id = reader_integer(&extras, 2);
        struct reader extra = {.rest = reader_take(&extras, reader_integer(&extras, 2))};
        if (id != ZIP64_EXTRA_ID)
            continue;
        if (member->size == UINT32_MAX)
            member->size = reader_integer(&extra, 8);
        if (member->stored.size == UINT32_MAX)
            member->stored.size = reader_integer(&extra, 8);
        if (member->offset == UINT32_MAX)
            member->offset = reader_integer(&extra, 8);
        return !extra.overrun;
    }
    return true;
}

static bool take_member(struct reader *directory, struct zip_member *member, struct bytes *name) {
    uint64_t signature = reader_integer(directory, 4);
    member->made_by = (unsigned)reader_integer(directory, 2);
    reader_take(directory, 2); /* The version needed. */
    member->flags = (unsigned)reader_integer(directory, 2);
    member->method = (unsigned)reader_integer(directory, 2);
    member->modified = (uint32_t)reader_integer(directory, 4);
    member->crc = (uint32_t)reader_integer(directory, 4);
    member->stored.size = reader_integer(directory, 4);
    member->size = reader_integer(directory, 4);
    uint64_t name_size = reader_integer(directory, 2);
    uint64_t extras_size = reader_integer(directory, 2);
    uint64_t comment_size = reader_integer(directory, 2);
    reader_take(directory, 4); /* The disk, and internal attributes. */
    member->attributes = (uint32_t)reader_integer(directory, 4);
    member->offset = reader_integer(directory, 4);
    *name = reader_take(directory, name_size);
    struct reader extras = {.rest = reader_take(directory, extras_size)};
    reader_take(directory, comment_size);
    return signature == ZIP_CENTRAL_SIGNATURE && !directory->overrun && widen(extras, member);
}

bool zip_open(struct pool *pool, struct bytes file, struct zip *zip, struct error *error) {
    *zip = (struct zip){.file = file};
    struct directory directory;
    struct reader entries = {0};
    struct member_count count = {0};
    if (!find_directory(file, &directory) ||
        !bytes_slice(file, directory.offset, directory.size, &entries.rest))
        return FAIL_DAMAGED(error, "it is truncated: the zip directory at its end is missing");
    while (entries.rest.size) {
        struct zip_member member = {0};
        struct bytes name;
        if (!take_member(&entries, &member, &name))
            return FAIL_DAMAGED(error, "entry %zu of its zip directory is invalid",
                                zip->members.count + 1);
        if (!member_count_add(&count, name.size, member.size, error))
            return false;
        member.name = pool_copy(pool, name, error);
        if (!member.name || !VECTOR_PUSH(pool, error, &zip->members, member))
            return false;
    }
    return zip->members.count == directory.count ||
           FAIL_DAMAGED(error, "its zip directory miscounts its members");
}

/* Sizes come from the directory, since a local header may leave them to a descriptor. */
static bool locate(const struct zip *zip, struct zip_member *member, struct span *extent,
                   struct error *error) {
    if (member->flags & FLAG_ENCRYPTED ||
        (member->method != ZIP_STORED && member->method != ZIP_DEFLATED))
        return FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                    "the member %s is encrypted, or compressed with other than deflate; repack it",
                    member->name);
    struct reader local = {.rest = bytes_from(zip->file, member->offset)};
    struct bytes header = reader_take(&local, LOCAL_HEADER_SIZE);
    if (!local.overrun && load32(header.data) == ZIP_LOCAL_SIGNATURE) {
        struct bytes name = reader_take(&local, load16(header.data + 26));
        reader_take(&local, load16(header.data + 28));
        member->stored = reader_take(&local, member->stored.size);
        *extent = (struct span){member->offset, zip->file.size - local.rest.size - member->offset};
        if (!local.overrun && bytes_equal(name, bytes_of_text(member->name)))
            return true;
    }
    return FAIL_DAMAGED(error, "the member %s is cut short, or not where the directory says",
                        member->name);
}

bool zip_check(struct pool *pool, struct zip *zip, struct error *error) {
    string_list names = {0};
    span_list extents = {0};
    FOR_EACH (member, &zip->members) {
        struct span extent;
        if (!member_check_name(member->name, error) || !locate(zip, member, &extent, error) ||
            !VECTOR_PUSH(pool, error, &names, member->name) ||
            !VECTOR_PUSH(pool, error, &extents, extent))
            return false;
    }
    if (!member_check_distinct(&names, error))
        return false;
    /* Members that share bytes can inflate to any multiple of the archive. */
    VECTOR_SORT(&extents, compare_spans);
    for (size_t i = 1; i < extents.count; i++) {
        if (extents.items[i].start - extents.items[i - 1].start < extents.items[i - 1].size)
            return FAIL_DAMAGED(error, "two of its members overlap");
    }
    return true;
}

struct zip_member *zip_find(const struct zip *zip, const char *name) {
    FOR_EACH (member, &zip->members) {
        if (strcmp(member->name, name) == 0)
            return member;
    }
    return NULL;
}

static bool inflate_into(struct bytes stored, struct member_sink *sink, uint32_t *crc,
                         struct error *error) {
    struct pool pool = {0};
    /* One more than stated, so that a member that has more is caught. */
    size_t room = MIN(sink->stated_size, INFLATE_BLOCK) + 1;
    uint8_t *block = pool_alloc(&pool, room, 1, error);
    z_stream stream = {0};
    bool sound = block && (inflateInit2(&stream, -MAX_WBITS) == Z_OK || FAIL_NO_MEMORY(error));
    for (int status = Z_OK; sound && status != Z_STREAM_END;) {
        if (!stream.avail_in) {
            /* zlib counts in 32 bits. */
            stream.next_in = stored.data;
            stream.avail_in = (uInt)MIN(stored.size, GIB);
            stored = bytes_from(stored, stream.avail_in);
        }
        stream.next_out = block;
        stream.avail_out = (uInt)room;
        status = inflate(&stream, Z_NO_FLUSH);
        struct bytes got = bytes_of(block, room - stream.avail_out);
        *crc = libdeflate_crc32(*crc, got.data, got.size);
        sound = status == Z_OK || status == Z_STREAM_END ? member_sink_add(sink, got, error)
                : status == Z_MEM_ERROR                  ? FAIL_NO_MEMORY(error)
                                        : FAIL_DAMAGED(error, "its data does not inflate");
    }
    inflateEnd(&stream);
    pool_free(&pool);
    return sound;
}

bool zip_extract(const struct zip_member *member, struct member_sink *sink, struct digest *digest,
                 struct mapping *binary, struct error *error) {
    sink->stated_size = member->size;
    uint32_t crc = member->method == ZIP_STORED
                       ? libdeflate_crc32(0, member->stored.data, member->stored.size)
                       : 0;
    bool sound = member->method == ZIP_STORED ? member_sink_add(sink, member->stored, error)
                                              : inflate_into(member->stored, sink, &crc, error);
    if (sound && crc != member->crc)
        sound = FAIL_DAMAGED(error, "its CRC is wrong");
    return member_sink_finish(sink, sound, digest, binary, error) ||
           FAIL_IN(error, "the member %s", member->name);
}

bool zip_read(struct pool *pool, const struct zip_member *member, struct bytes *content,
              struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    struct digest ignored;
    if (!zip_extract(member, &(struct member_sink){.text = &text}, &ignored, NULL, error))
        return false;
    *content = buffer_bytes(&text);
    return true;
}
