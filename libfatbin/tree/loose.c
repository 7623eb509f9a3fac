#include "tree/loose.h"

#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "fatbin/cubin.h"
#include "fatbin/fatbin.h"
#include "object/embedded.h"
#include "object/interface.h"
#include "sidecar/loose_ptx.h"
#include "sidecar/ptx_text.h"

enum {
    /* The data is searched for each mark in turn, a stretch that fits the cache at a time. */
    WINDOW_SIZE = 16 * 1024,
    LONGEST_MARK = 8,
    PEEK_SIZE = 4096,
};

struct stream_kind {
    enum compression compression;
    size_t peek_input;  /* zstd and bzip2 give nothing before they have a whole block. */
    unsigned peek_cost; /* Against the limit of streams. */
    bool (*fits)(struct bytes rest); /* For a mark that is too short to tell. */
};

struct search {
    loose_visitor visit;
    void *context;
    struct error *error;
    struct bytes file;
    const struct loose_place *stream; /* If set, the bytes in hand came out of it. */
    uint64_t stream_count;
    uint64_t *unpacked_size;
    const struct stream_kind *kind; /* Of the mark in hand, if that starts a stream. */
    const uint8_t *next_fatbin;     /* In the bytes in hand; NULL until it has been sought. */
};

static bool search_file(struct search *search, struct bytes file);

static bool report(const struct search *search, struct loose_find find) {
    find.place =
        search->stream
            ? *search->stream
            : (struct loose_place){
                  .span = {(uint64_t)(find.content.data - search->file.data), find.content.size}};
    return search->visit(search->context, &find, search->error);
}

/* Each of these looks at what starts with its mark, and sets *size to how much it has dealt with.
 */
typedef bool (*taker)(struct search *search, struct bytes rest, size_t *size);

static bool take_fatbin(struct search *search, struct bytes rest, size_t *size) {
    struct bytes fatbin;
    *size = fatbin_parse(rest, &fatbin, search->error) ? fatbin.size : 1;
    return true;
}

static bool take_text(struct search *search, struct bytes rest, size_t *size) {
    struct loose_ptx text = loose_ptx_at(rest);
    *size = text.reach;
    return !text.form ||
           report(search, (struct loose_find){LOOSE_PTX, .content = bytes_of(rest.data, text.size),
                                              .is_unreadable = text.form == LOOSE_PTX_COMPRESSED});
}

static bool has_fatbin_within(struct search *search, struct bytes rest, size_t size) {
    if (!search->next_fatbin || search->next_fatbin < rest.data)
        search->next_fatbin = rest.data + fatbin_find_sound(rest);
    return search->next_fatbin < rest.data + size;
}

/* The search goes on inside an executable without fatbins, which may still hold PTX. */
static bool take_binary(struct search *search, struct bytes rest, size_t *size) {
    struct bytes whole = bytes_of(rest.data, embedded_size(rest));
    struct cubin cubin;
    bool is_the_file = rest.data == search->file.data;
    if (cubin_starts(rest)) {
        *size = MAX(whole.size, 1);
        if (cubin_parse(whole, &cubin, search->error))
            return report(search, (struct loose_find){LOOSE_CUBIN, .content = whole});
        /* In a binary's data, such a header may be only a template. */
        return !is_the_file || FAIL_DAMAGED(search->error, "an incomplete cubin");
    }
    if (!whole.size || is_the_file || !has_fatbin_within(search, rest, whole.size))
        return true;
    *size = whole.size;
    return report(search, (struct loose_find){LOOSE_BINARY, .content = whole});
}

static bool decompress(struct search *search, enum compression compression, struct bytes stored,
                       bool is_whole_file, struct buffer *plain, size_t *size) {
    struct error *error = search->error;
    struct decoder *decoder = decoder_open(compression, stored, error);
    bool is_read = decoder != NULL;
    if (decoder && !is_whole_file)
        decoder_stop_at_first_end(decoder);
    for (struct bytes block = {NULL, 1}; is_read && block.size;) {
        is_read = decoder_take(decoder, DECODER_BLOCK_SIZE, &block, error) &&
                  within_limit(*search->unpacked_size += block.size, LIMIT_LOOSE_SIZE,
                               "bytes of compressed code outside fatbins", error);
        if (is_read)
            buffer_append(plain, block);
        is_read &= !plain->failed;
    }
    *size = is_read ? stored.size - decoder_rest(decoder) : 0;
    decoder_close(decoder);
    return is_read;
}

/* NOLINTBEGIN(misc-no-recursion): a stream in a stream is not opened. */
static bool search_stream(struct search *search, enum compression compression, struct bytes stored,
                          bool is_whole_file, size_t *size) {
    struct pool pool = {0};
    struct buffer plain = {.pool = &pool, .error = search->error};
    uint64_t start = (uint64_t)(stored.data - search->file.data);
    bool searched =
        decompress(search, compression, stored, is_whole_file, &plain, size) ||
        (!is_whole_file && FAIL_IN(search->error, "the stream at offset %#" PRIx64, start));
    struct bytes content = buffer_bytes(&plain);
    struct search inner = {search->visit, search->context, search->error, content,
                           .stream = &(struct loose_place){{start, *size}, compression}};
    struct error ignored;
    searched =
        searched &&
        (object_recognises(content) && object_glance(content, &ignored) == OBJECT_MAY_HOLD_FATBINS
             ? report(&inner, (struct loose_find){LOOSE_BINARY, .content = content})
             : search_file(&inner, content));
    pool_free(&pool);
    return searched;
}

static bool take_stream(struct search *search, struct bytes rest, size_t *size) {
    const struct stream_kind *kind = search->kind;
    if (search->stream || (kind->fits && !kind->fits(rest)))
        return true;
    /* A large file has many of zlib's marks by chance. */
    search->stream_count += kind->peek_cost;
    if (!within_limit(search->stream_count, LIMIT_STREAMS + search->file.size / PEEK_SIZE,
                      "compressed streams", search->error))
        return false;
    uint8_t room[PEEK_SIZE];
    struct bytes start = {room, sizeof room};
    struct bytes input = bytes_of(rest.data, MIN(rest.size, kind->peek_input));
    if (!decoder_peek_as(kind->compression, input, true, room, &start.size, search->error))
        return error_is_the_inputs(search->error);
    bool is_code = loose_ptx_starts(start) || object_may_recognise(start);
    return !is_code || search_stream(search, kind->compression, rest, false, size);
}

static bool fits_bzip2(struct bytes rest) {
    return compression_of(rest) == COMPRESSION_BZIP2;
}

/* Two bytes occur by chance in any table, so the header of the first block must fit too. */
static bool fits_zlib(struct bytes rest) {
    if (rest.size < 8)
        return false;
    unsigned type = rest.data[2] >> 1 & 3;
    return type ? type != 3 : (load16(rest.data + 3) ^ load16(rest.data + 5)) == UINT16_MAX;
}

#define ZLIB_ROW(mark)                                                                             \
    {                                                                                              \
        mark, take_stream, {                                                                       \
            COMPRESSION_ZLIB, 8 * KIB, 1, fits_zlib                                                \
        }                                                                                          \
    }

static const struct mark {
    const char *bytes;
    taker take;
    struct stream_kind kind;
} marks[] = {
    {FATBIN_MAGIC, .take = take_fatbin},
    {PTX_TEXT_START, .take = take_text},
    {"\177ELF\2\1\1", .take = take_binary},
    {"MZ", .take = take_binary},
    {"\x1F\x8B\x08", take_stream, {COMPRESSION_GZIP, 8 * KIB, 1, NULL}},
    {"\x28\xB5\x2F\xFD", take_stream, {COMPRESSION_ZSTD, 129 * KIB, 1, NULL}},
    {"\3757zXZ", take_stream, {COMPRESSION_XZ, 8 * KIB, 1, NULL}},
    {"BZh", take_stream, {COMPRESSION_BZIP2, MIB, 100, fits_bzip2}},
    ZLIB_MARKS(ZLIB_ROW),
};

/* Deals with every mark that starts before `end`, in order. */
static bool search_window(struct search *search, struct bytes data, size_t *at, size_t end) {
    struct bytes window = bytes_of(data.data, MIN(data.size, end + LONGEST_MARK));
    size_t next[COUNT_OF(marks)];
    /* Padding takes one pass, and not one for each mark. */
    if (bytes_are_zero(bytes_of(data.data + *at, end - *at))) {
        *at = end;
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        next[i] = bytes_find(window, *at, bytes_of_text(marks[i].bytes));
    while (*at < end) {
        size_t first = 0;
        for (size_t i = 0; i < COUNT_OF(marks); i++) {
            if (next[i] < *at)
                next[i] = bytes_find(window, *at, bytes_of_text(marks[i].bytes));
            first = next[i] < next[first] ? i : first;
        }
        size_t size = next[first] < end;
        *at = MIN(next[first], end);
        search->kind = &marks[first].kind;
        if (size && !marks[first].take(search, bytes_from(data, *at), &size))
            return false;
        *at += size;
    }
    return true;
}

static bool search_data(struct search *search, struct bytes data) {
    search->next_fatbin = NULL;
    for (size_t at = 0; at < data.size;) {
        if (!search_window(search, data, &at, MIN(data.size, at + WINDOW_SIZE)))
            return false;
    }
    return true;
}

/* Of a binary: its data, and whatever is appended to it. */
static bool search_file(struct search *search, struct bytes file) {
    struct object object = {0};
    const struct object_options options = {0};

    bool is_open = object_recognises(file) && !cubin_starts(file) &&
                   object_open(&object, file, &options, search->error) && object.sections.count;
    uint64_t end = 0;
    bool searched = true;
    FOR_EACH (section, &object.sections) {
        if (is_open && section->role == SECTION_DATA && !section->is_for_unwinding)
            searched = searched && search_data(search, section->bytes);
        end = MAX(end, object_offset_of(&object, section->bytes) + section->bytes.size);
    }
    object_close(&object);
    return searched &&
           search_data(search, bytes_from(file, is_open ? MAX(end, embedded_size(file)) : 0));
}
/* NOLINTEND(misc-no-recursion) */

/* A licence may come before the first directive. */
bool loose_file_starts(const char *name, struct bytes prefix) {
    bool has_ending = strstr(path_name(name), ".ptx") || strstr(path_name(name), ".PTX");
    return loose_ptx_starts(prefix) || cubin_starts(prefix) ||
           (has_ending && prefix.size && is_one_of(prefix.data[0], "/" WHITE_SPACE));
}

bool loose_visit(const char *name, struct bytes file, uint64_t *unpacked_size, loose_visitor visit,
                 void *context, struct error *error) {
    struct search search = {visit, context, error, .file = file};
    search.unpacked_size = unpacked_size;
    uint8_t prefix[PEEK_SIZE];
    size_t size = sizeof prefix;
    if (object_recognises(file))
        return search_file(&search, file);
    if (!decoder_peek(file, prefix, &size, error))
        return error_is_the_inputs(error);
    if (!loose_file_starts(name, bytes_of(prefix, size)))
        return true;
    return compression_of(file) ? search_stream(&search, compression_of(file), file, true, &size)
                                : search_data(&search, file);
}

static bool stop(void *context, const struct loose_find *find, struct error *error) {
    (void)context, (void)find, (void)error;
    return false;
}

bool loose_is_in(const char *name, struct bytes file) {
    struct error ignored;
    return !loose_visit(name, file, &(uint64_t){0}, stop, NULL, &ignored);
}
