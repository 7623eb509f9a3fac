#include "base/bytes.h"

size_t bytes_find(struct bytes haystack, size_t from, struct bytes needle) {
    /* memchr is vectorised everywhere. The last byte tends to be rarer than a magic's first. */
    size_t last = needle.size - 1;
    while (range_fits(haystack.size, from, needle.size)) {
        const uint8_t *hit =
            memchr(haystack.data + from + last, needle.data[last], haystack.size - from - last);
        if (!hit)
            break;
        from = (size_t)(hit - haystack.data) - last;
        if (haystack.data[from] == needle.data[0] &&
            memcmp(haystack.data + from, needle.data, needle.size) == 0)
            return from;
        from++;
    }
    return haystack.size;
}

struct bytes reader_take(struct reader *reader, uint64_t size) {
    if (size > reader->rest.size) {
        reader->overrun = true;
        reader->rest.size = 0;
        return reader->rest;
    }
    struct bytes taken = bytes_of(reader->rest.data, size);
    reader->rest = bytes_from(reader->rest, size);
    return taken;
}

uint64_t reader_integer(struct reader *reader, size_t width) {
    struct bytes field = reader_take(reader, width);
    uint64_t value = 0;
    if (field.size)
        memcpy(&value, field.data, field.size);
    return value;
}
