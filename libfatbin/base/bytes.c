#include "base/bytes.h"

#include "base/scan.h"

size_t bytes_find(struct bytes haystack, size_t from, struct bytes needle) {
    size_t last = MIN(needle.size - 1, UINT8_MAX);
    struct byte_pair ends = {UINT8_MAX, needle.data[0], (uint8_t)last, needle.data[last], 0};
    while ((from = scan_find(haystack, from, ends)) < haystack.size &&
           !bytes_start_with(bytes_from(haystack, from), needle))
        from++;
    return from;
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
