#include "base/text.h"

#include <stdio.h>

bool text_take(struct bytes *text, const char *prefix) {
    if (!bytes_start_with(*text, bytes_of_text(prefix)))
        return false;
    *text = bytes_from(*text, strlen(prefix));
    return true;
}

bool text_take_number(struct bytes *text, unsigned *number) {
    size_t length = 0;
    unsigned value = 0;
    for (; length < text->size && is_digit(text->data[length]); length++)
        value = value * 10 + (unsigned)(text->data[length] - '0');
    if (length == 0 || length > 9)
        return false;
    *number = value;
    *text = bytes_from(*text, length);
    return true;
}

bool text_take_word(struct bytes *text, const char *separators, struct bytes *word) {
    size_t start = 0;
    while (start < text->size && is_one_of(text->data[start], separators))
        start++;
    if (start == text->size)
        return false;
    size_t end = start;
    while (end < text->size && !is_one_of(text->data[end], separators))
        end++;
    *word = bytes_of(text->data + start, end - start);
    *text = bytes_from(*text, end);
    return true;
}

bool text_skip_past(struct bytes *text, const char *marker) {
    size_t offset = bytes_find(*text, 0, bytes_of_text(marker));
    if (offset == text->size)
        return false;
    *text = bytes_from(*text, offset + strlen(marker));
    return true;
}

void text_put_hex(char *text, struct bytes bytes) {
    for (size_t i = 0; i < 2 * bytes.size; i++)
        *text++ = "0123456789abcdef"[bytes.data[i / 2] >> (i % 2 ? 0 : 4) & 0xF];
    *text = 0;
}

void text_put_base64(char *text, struct bytes bytes, const char *last_digits) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    for (size_t bit = 0; bit < 8 * bytes.size; bit += 6) {
        size_t at = bit / 8;
        unsigned pair =
            (unsigned)bytes.data[at] << 8 | (at + 1 < bytes.size ? bytes.data[at + 1] : 0);
        unsigned digit = pair >> (10 - bit % 8) & 0x3F;
        *text++ = *(digit < 62 ? &digits[digit] : &last_digits[digit - 62]);
    }
    *text = 0;
}

const char *const size_units[SIZE_UNIT_COUNT] = {"B", "kB", "MB", "GB", "TB"};

struct size_text size_text(uint64_t size) {
    struct size_text text;
    unsigned digits = 0;
    for (uint64_t exact = size, step = 1; size >= 1000; digits++) {
        step *= 10;
        size = exact / step + (exact % step >= step / 2);
    }
    size_t unit = MIN((digits + 2) / 3, COUNT_OF(size_units) - 1);
    if (digits % 3)
        snprintf(text.text, sizeof text.text, digits % 3 == 1 ? "%u.%02u %s" : "%u.%u %s",
                 (unsigned)size / (digits % 3 == 1 ? 100 : 10),
                 (unsigned)size % (digits % 3 == 1 ? 100 : 10), size_units[unit]);
    else
        snprintf(text.text, sizeof text.text, "%u %s", (unsigned)size, size_units[unit]);
    return text;
}
