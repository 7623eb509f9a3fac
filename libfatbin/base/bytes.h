/* Bounded views of memory, and little-endian fields at any alignment. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(sizeof(size_t) == 8, "whole files are mapped, which needs 64-bit addresses");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fields are loaded without swapping");

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* For qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define NS_PER_SECOND ((int64_t)1000000000)

struct bytes {
    const uint8_t *data;
    size_t size;
};

static inline struct bytes bytes_of(const void *data, size_t size) {
    return (struct bytes){data, size};
}

static inline struct bytes bytes_of_text(const char *text) {
    return bytes_of(text, strlen(text));
}

/* Whether [offset, offset + size) lies in [0, total), with no overflow. */
static inline bool range_fits(uint64_t total, uint64_t offset, uint64_t size) {
    return offset <= total && size <= total - offset;
}

static inline bool range_holds(uint64_t start, uint64_t size, uint64_t point) {
    return point >= start && point - start < size;
}

static inline bool ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
    return a_size && b_size && (range_holds(a, a_size, b) || range_holds(b, b_size, a));
}

/* An empty view may have no data, and C lets nothing be added to NULL, not even 0. */
static inline const uint8_t *bytes_at(struct bytes whole, uint64_t offset) {
    return offset ? whole.data + offset : whole.data;
}

static inline bool bytes_slice(struct bytes whole, uint64_t offset, uint64_t size,
                               struct bytes *slice) {
    if (!range_fits(whole.size, offset, size))
        return false;
    *slice = bytes_of(bytes_at(whole, offset), size);
    return true;
}

/* What follows `offset`; empty when that is past the end. */
static inline struct bytes bytes_from(struct bytes whole, uint64_t offset) {
    offset = MIN(offset, whole.size);
    return bytes_of(bytes_at(whole, offset), whole.size - offset);
}

static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool bytes_start_with(struct bytes whole, struct bytes prefix) {
    return whole.size >= prefix.size && bytes_equal(bytes_of(whole.data, prefix.size), prefix);
}

static inline bool bytes_are_zero(struct bytes bytes) {
    return bytes.size == 0 ||
           (bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0);
}

/* The NUL-terminated string at `offset`, or NULL if it does not end inside the view. */
static inline const char *bytes_string_at(struct bytes whole, uint64_t offset) {
    struct bytes rest = bytes_from(whole, offset);
    return rest.size && memchr(rest.data, 0, rest.size) ? (const char *)rest.data : NULL;
}

/* Offset of the first `needle` at or after `from`; the haystack's size if there is none. */
size_t bytes_find(struct bytes haystack, size_t from, struct bytes needle);

static inline uint64_t align_down(uint64_t value, uint64_t alignment) {
    return value - value % alignment;
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment) {
    return align_down(value + alignment - 1, alignment);
}

#define DEFINE_FIELD_ACCESS(bits)                                                                  \
    static inline uint##bits##_t load##bits(const uint8_t *field) {                                \
        uint##bits##_t value;                                                                      \
        memcpy(&value, field, sizeof value);                                                       \
        return value;                                                                              \
    }                                                                                              \
    static inline void store##bits(uint8_t *field, uint64_t value) {                               \
        uint##bits##_t narrowed = (uint##bits##_t)value;                                           \
        memcpy(field, &narrowed, sizeof narrowed);                                                 \
    }
DEFINE_FIELD_ACCESS(16)
DEFINE_FIELD_ACCESS(32)
DEFINE_FIELD_ACCESS(64)

/* Reads fields in sequence. Past the end it gives zeros and sets `overrun`, so that a parser
 * checks once. */
struct reader {
    struct bytes rest;
    bool overrun;
};

static inline struct bytes reader_take(struct reader *reader, uint64_t size) {
    if (size > reader->rest.size) {
        reader->overrun = true;
        reader->rest.size = 0;
        return reader->rest;
    }
    struct bytes taken = bytes_of(reader->rest.data, size);
    reader->rest = bytes_from(reader->rest, size);
    return taken;
}

/* An unsigned field of 1 to 8 bytes. It is inline, since unwind tables have millions. */
static inline uint64_t reader_integer(struct reader *reader, size_t width) {
    struct bytes field = reader_take(reader, width);
    uint64_t value = 0;
    if (field.size)
        memcpy(&value, field.data, width);
    return value;
}

/* A byte with `value` under `mask`, and `distance` after it one from `lowest` to `lowest + spread`,
 * counted modulo 256. */
struct byte_pair {
    uint8_t mask;
    uint8_t value;
    uint8_t distance;
    uint8_t lowest;
    uint8_t spread;
};

/* Offset of the first pair at or after `from`; the size of `bytes` if there is none. */
size_t bytes_find_pair(struct bytes bytes, size_t from, struct byte_pair pair);
/* The same with only the instructions that every processor has. */
size_t bytes_find_pair_portably(struct bytes bytes, size_t from, struct byte_pair pair);

#endif
