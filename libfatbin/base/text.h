/* ASCII text, whatever the locale. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/bytes.h"

/* For "%.*s". Bounded, since the text may come from an input. */
#define TEXT_ARGUMENT(bytes) (int)MIN((bytes).size, 300), (const char *)(bytes).data

#define WHITE_SPACE " \t\r\n\v\f"
#define UTF8_BYTE_ORDER_MARK "\xEF\xBB\xBF"

static inline bool is_digit(int character) {
    return character >= '0' && character <= '9';
}

static inline bool is_letter(int character) {
    return (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
}

static inline bool is_one_of(int character, const char *set) {
    return character && strchr(set, character);
}

static inline char to_lower(int character) {
    return (char)(is_letter(character) ? character | 0x20 : character);
}

static inline bool text_is(struct bytes text, const char *wanted) {
    return bytes_equal(text, bytes_of_text(wanted));
}

static inline bool text_contains(struct bytes text, const char *wanted) {
    return bytes_find(text, 0, bytes_of_text(wanted)) < text.size;
}

static inline bool text_ends_with(const char *text, const char *ending) {
    return strlen(text) >= strlen(ending) &&
           strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

/* Whether it has only letters, digits and these marks. */
static inline bool text_is_made_of(const char *text, const char *marks) {
    while (is_letter(*text) || is_digit(*text) || is_one_of(*text, marks))
        text++;
    return !*text;
}

/* Removes `prefix` from the front of the text, if it is there. */
bool text_take(struct bytes *text, const char *prefix);
/* Removes a decimal number of up to nine digits from the front. */
bool text_take_number(struct bytes *text, unsigned *number);
/* Removes the next run of characters that are not separators. False when none is left. */
bool text_take_word(struct bytes *text, const char *separators, struct bytes *word);
/* Moves to just after the first `marker`, if there is one. */
bool text_skip_past(struct bytes *text, const char *marker);

static inline bool text_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* These add a NUL. The last two digits of base 64 are given, and no padding is written. */
void text_put_hex(char *text, struct bytes bytes);
void text_put_base64(char *text, struct bytes bytes, const char *last_digits);

enum {
    SIZE_UNIT_COUNT = 5
};

/* In steps of 1000. */
extern const char *const size_units[SIZE_UNIT_COUNT];

struct size_text {
    char text[32];
};

/* To three digits, as in "12.3 MB", whatever the locale. */
struct size_text size_text(uint64_t size);

#endif
