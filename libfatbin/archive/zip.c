#include "archive/zip.h"

#include "base/limits.h"
#include "base/monitor.h"
#include "base/parallel.h"
#include "base/text.h"

enum {
    END_SIZE = 22,
    LOCATOR_SIZE = 20,
    WIDE_END_SIZE = 56,
    /* Members are inflated on all threads, this many at a time, or fewer if they are large. */
    BATCH_SIZE = 4096,
};

#define BATCH_CONTENT_SIZE (4 * GIB)

struct directory {
    uint64_t count;
    uint64_t size;
    uint64_t offset;
    struct bytes comment;
    uint64_t end; /* Where the records after it start. */
    struct bytes trailer;
};

bool zip_starts(struct bytes file) {
    return file.size >= 4 && load32(file.data) == ZIP_LOCAL_SIGNATURE;
}

/* Reads the end record at this offset, whose offsets may count from any place. */
static bool read_end(struct bytes file, uint64_t end, struct directory *directory) {
    struct bytes record;
    struct bytes comment;
    if (!bytes_slice(file, end, END_SIZE, &record) ||
        !bytes_slice(file, end + END_SIZE, load16(record.data + 20), &comment))
        return false;
    *directory = (struct directory){load16(record.data + 10),
                                    load32(record.data + 12),
                                    load32(record.data + 16),
                                    comment,
                                    end,
                                    bytes_from(file, end + END_SIZE + comment.size)};
    if (end < LOCATOR_SIZE || load32(record.data - LOCATOR_SIZE) != ZIP64_LOCATOR_SIGNATURE)
        return true;
    /* The wide record mostly lies just before its locator, wherever the archive starts. */
    uint64_t place = end - LOCATOR_SIZE - WIDE_END_SIZE;
    if (end < LOCATOR_SIZE + WIDE_END_SIZE || load32(file.data + place) != ZIP64_END_SIGNATURE)
        place = load64(record.data - LOCATOR_SIZE + 8);
    struct bytes wide;
    if (!bytes_slice(file, place, WIDE_END_SIZE, &wide) || load32(wide.data) != ZIP64_END_SIGNATURE)
        return false;
    directory->count = load64(wide.data + 32);
    directory->size = load64(wide.data + 40);
    directory->offset = load64(wide.data + 48);
    directory->end = place;
    return true;
}

/* How far into the file the archive starts, if its directory lies just before its end record. */
static bool find_shift(struct bytes file, const struct directory *directory, uint64_t *shift) {
    if (!directory->size || !range_fits(directory->end, directory->offset, directory->size))
        return false;
    *shift = directory->end - directory->size - directory->offset;
    return load32(file.data + directory->end - directory->size) == ZIP_CENTRAL_SIGNATURE;
}

/* The end record is mostly last, but for a comment whose length it states, and any zeros that fill
 * a block. */
static bool find_last_end(struct bytes file, struct directory *directory) {
    for (uint64_t comment = 0; comment <= UINT16_MAX && END_SIZE + comment <= file.size;
         comment++) {
        uint64_t end = file.size - END_SIZE - comment;
        if (load32(file.data + end) == ZIP_END_SIGNATURE && read_end(file, end, directory) &&
            bytes_are_zero(directory->trailer))
            return true;
    }
    return false;
}

/* Finds the last end record that has its directory before it. Unless `may_shift`, its offsets must
 * count from the file's start, which those of a zip that is stored in a truncated one do not. */
static bool search_for_end(struct bytes file, size_t from, bool may_shift,
                           struct directory *directory, uint64_t *shift) {
    const uint32_t signature = ZIP_END_SIGNATURE;
    bool is_found = false;
    for (size_t at = from;
         (at = bytes_find(file, at, bytes_of(&signature, sizeof signature))) < file.size; at++) {
        struct directory each;
        uint64_t its_shift;
        if (!read_end(file, at, &each) || !find_shift(file, &each, &its_shift))
            continue;
        if (may_shift || !its_shift) {
            *directory = each;
            *shift = its_shift;
            is_found = true;
        }
    }
    return is_found;
}

static bool find_directory(struct bytes file, struct directory *directory) {
    uint64_t shift;
    return find_last_end(file, directory) || search_for_end(file, 0, false, directory, &shift);
}

bool zip_find_start(struct bytes file, size_t from, struct bytes *zip) {
    struct directory directory;
    uint64_t shift;
    if (!search_for_end(file, from, true, &directory, &shift))
        return false;
    *zip = bytes_from(file, shift);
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
    member->version_needed = (unsigned)reader_integer(directory, 2);
    member->flags = (unsigned)reader_integer(directory, 2);
    member->method = (unsigned)reader_integer(directory, 2);
    member->modified = (uint32_t)reader_integer(directory, 4);
    member->crc = (uint32_t)reader_integer(directory, 4);
    member->stored.size = reader_integer(directory, 4);
    member->size = reader_integer(directory, 4);
    uint64_t name_size = reader_integer(directory, 2);
    uint64_t extras_size = reader_integer(directory, 2);
    uint64_t comment_size = reader_integer(directory, 2);
    reader_take(directory, 2); /* The disk. */
    member->internal_attributes = (unsigned)reader_integer(directory, 2);
    member->attributes = (uint32_t)reader_integer(directory, 4);
    member->offset = reader_integer(directory, 4);
    *name = reader_take(directory, name_size);
    member->extras = reader_take(directory, extras_size);
    member->comment = reader_take(directory, comment_size);
    return signature == ZIP_CENTRAL_SIGNATURE && !directory->overrun &&
           widen((struct reader){.rest = member->extras}, member);
}

static bool find_entries(struct bytes file, struct directory *directory, struct reader *entries) {
    *entries = (struct reader){0};
    return find_directory(file, directory) &&
           bytes_slice(file, directory->offset, directory->size, &entries->rest);
}

bool zip_has(struct bytes file, bool (*test)(struct bytes name)) {
    struct directory directory;
    struct reader entries;
    struct zip_member member;
    struct bytes name;
    bool has = false;
    if (find_entries(file, &directory, &entries)) {
        while (!has && entries.rest.size && take_member(&entries, &member, &name))
            has = !test || test(name);
    }
    return has;
}

static bool read_directory(struct pool *pool, struct budget *budget, struct zip *zip,
                           struct error *error) {
    struct directory directory;
    struct reader entries;
    if (!find_entries(zip->file, &directory, &entries))
        return FAIL_DAMAGED(error, "it is truncated: the zip directory at its end is missing");
    zip->comment = directory.comment;
    zip->trailer = directory.trailer;
    zip->before_directory = bytes_of(zip->file.data, directory.offset);
    while (entries.rest.size) {
        struct zip_member member = {0};
        struct bytes name;
        if (!take_member(&entries, &member, &name))
            return FAIL_DAMAGED(error, "entry %zu of its zip directory is invalid",
                                zip->members.count + 1);
        if (!budget_add_member(budget, name.size, member.size, error))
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
    struct reader local = {.rest = bytes_from(zip->file, member->offset)};
    struct bytes header = reader_take(&local, ZIP_LOCAL_HEADER_SIZE);
    if (!local.overrun && load32(header.data) == ZIP_LOCAL_SIGNATURE) {
        struct bytes name = reader_take(&local, load16(header.data + 26));
        member->local_extras = reader_take(&local, load16(header.data + 28));
        member->stored = reader_take(&local, member->stored.size);
        *extent = (struct span){member->offset, zip->file.size - local.rest.size - member->offset};
        if (!local.overrun && bytes_equal(name, bytes_of_text(member->name)))
            return true;
    }
    return FAIL_DAMAGED(error, "the member %s is cut short, or not where the directory says",
                        member->name);
}

static bool locate_all(struct pool *pool, struct zip *zip, struct error *error) {
    span_list extents = {0};
    FOR_EACH (member, &zip->members) {
        struct span extent;
        if (!locate(zip, member, &extent, error) || !VECTOR_PUSH(pool, error, &extents, extent))
            return false;
    }
    /* Members that share bytes can inflate to any multiple of the archive. */
    VECTOR_SORT(&extents, compare_spans);
    for (size_t i = 1; i < extents.count; i++) {
        if (extents.items[i].start - extents.items[i - 1].start < extents.items[i - 1].size)
            return FAIL_DAMAGED(error, "two of its members overlap");
    }
    return true;
}

bool zip_open(struct pool *pool, struct bytes file, struct budget *budget, struct zip *zip,
              struct error *error) {
    struct pool scratch = {0};
    *zip = (struct zip){.file = file};
    bool sound = read_directory(pool, budget, zip, error) && locate_all(&scratch, zip, error);
    pool_free(&scratch);
    return sound;
}

const struct zip_member *zip_find(const struct zip *zip, const char *name) {
    FOR_EACH (member, &zip->members) {
        if (strcmp(member->name, name) == 0)
            return member;
    }
    return NULL;
}

static struct member describe(const struct zip_member *stored) {
    bool is_readable = !(stored->flags & ZIP_FLAG_ENCRYPTED) &&
                       (stored->method == ZIP_STORED || stored->method == ZIP_DEFLATED);
    return (struct member){
        .name = stored->name,
        .stated_name = stored->name,
        .unreadable = is_readable ? NULL : "it is encrypted, or compressed with other than deflate",
        .is_file = !text_ends_with(stored->name, "/"),
        .size = stored->size,
        .attributes = stored->attributes,
        .check = stored->crc,
    };
}

static bool check_readable(const struct zip_member *stored, struct error *error) {
    const char *why = describe(stored).unreadable;
    return !why || FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "repack it", "the member %s: %s",
                             stored->name, why);
}

bool zip_check_readable(const struct zip *zip, struct error *error) {
    FOR_EACH (member, &zip->members) {
        if (!check_readable(member, error))
            return false;
    }
    return true;
}

static bool read_member(const struct zip_member *stored, struct blob *archive,
                        const struct unpacking *unpacking, struct member *member,
                        struct error *error) {
    bool is_stored = stored->method == ZIP_STORED;
    struct member_source source = {
        decoder_open(is_stored ? COMPRESSION_NONE : COMPRESSION_DEFLATE, stored->stored, error),
        is_stored ? archive : NULL, .ends_with_it = true, .has_crc = true};
    bool is_read = source.decoder && member_read(unpacking, member, source, error);
    decoder_close(source.decoder);
    return is_read;
}

struct batch_of_members {
    const struct zip_member *stored;
    struct blob *archive;
    const struct unpacking *unpacking;
    struct member *members;
};

static bool read_in_batch(void *context, size_t index, struct error *error) {
    const struct batch_of_members *batch = context;
    struct member *member = &batch->members[index];
    return member->unreadable ||
           read_member(&batch->stored[index], batch->archive, batch->unpacking, member, error);
}

bool zip_unpack(const struct zip *zip, struct blob *archive, const struct unpacking *unpacking,
                struct error *error) {
    struct pool pool = {0};
    struct batch_of_members batch = {
        zip->members.items, archive, unpacking,
        POOL_NEW(&pool, struct member, MIN(zip->members.count, BATCH_SIZE), error)};
    bool sound = batch.members != NULL;
    for (size_t left = zip->members.count, count; sound && left;
         left -= count, batch.stored += count) {
        count = 0;
        uint64_t size = 0;
        while (count < MIN(left, BATCH_SIZE) && size < BATCH_CONTENT_SIZE)
            size += batch.stored[count++].size;
        /* A little is read in less time than a thread takes to start. */
        unsigned threads = size < MIB / 8 ? 1 : unpacking->threads;
        for (size_t i = 0; i < count; i++) {
            batch.members[i] = describe(&batch.stored[i]);
            sound = sound && member_simplify_name(unpacking->pool, &batch.members[i], error);
        }
        sound = sound && parallel_for(count, threads, read_in_batch, &batch, error);
        for (size_t i = 0; i < count; i++) {
            sound = sound && monitor_continue(unpacking->monitor, error) &&
                    member_offer(unpacking, &batch.members[i], error);
            blob_release(&batch.members[i].content);
        }
    }
    pool_free(&pool);
    return sound;
}

static bool wants_any(void *context, const struct member *member, struct bytes bytes,
                      bool is_whole) {
    (void)context, (void)member, (void)bytes, (void)is_whole;
    return true;
}

struct blob *zip_extract(const struct zip_member *stored, struct blob *archive,
                         struct error *error) {
    struct member member = describe(stored);
    member.is_file = true;
    if (check_readable(stored, error))
        read_member(stored, archive, &(struct unpacking){.wants = wants_any}, &member, error);
    return member.content;
}

bool zip_read(struct pool *pool, const struct zip_member *member, struct bytes *content,
              struct error *error) {
    struct blob *blob = within_limit(member->size, LIMIT_METADATA_SIZE, "bytes of metadata", error)
                            ? zip_extract(member, NULL, error)
                            : NULL;
    *content = bytes_of(blob ? pool_copy(pool, blob->bytes, error) : NULL, member->size);
    blob_release(&blob);
    return content->data != NULL;
}
