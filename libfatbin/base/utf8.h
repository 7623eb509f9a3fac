/* It stands alone, because the command line needs it too. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decodes the character at the start of the text, and gives its length; 0 if it is not valid. */
static inline size_t utf8_decode(const char *text, uint32_t *point) {
    const unsigned char *bytes = (const unsigned char *)text;
    *point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    *point = bytes[0] & (0xFFU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3FU);
    }
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    bool valid = bytes[0] >= 0xC0 && bytes[0] < 0xF8 && *point >= smallest[length] &&
                 *point <= 0x10FFFF && (*point < 0xD800 || *point > 0xDFFF);
    return valid ? length : 0;
}

/* The length of the character at the start of the text; 0 for a control character, or if it is not
 * valid. */
static inline size_t utf8_printable_length(const char *text) {
    uint32_t point;
    size_t length = utf8_decode(text, &point);
    return point < 0x20 || (point >= 0x7F && point < 0xA0) ? 0 : length;
}

static inline bool utf8_is_valid(const char *text) {
    uint32_t point;
    for (size_t length; *text && (length = utf8_decode(text, &point));)
        text += length;
    return !*text;
}

#endif
