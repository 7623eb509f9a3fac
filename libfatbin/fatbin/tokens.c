#include "fatbin/tokens.h"

#include "base/text.h"

/* An anonymous namespace, internal linkage, and a static name in relocatable code. */
static const char *const markers[TOKEN_KINDS] = {"_GLOBAL__N__", "_INTERNAL_", "__nv_static_"};

enum {
    KIND_STATIC = 2,
    /* No name with a marker is shorter, so a lower number is the end of one with three digits. */
    SHORTEST_NAME = 29,
    LONGEST_TOKEN = 1024,
};

static size_t find_marker(struct bytes text, size_t from, size_t kind) {
    return bytes_find(text, from, bytes_of_text(markers[kind]));
}

struct token_cursor token_cursor_start(struct bytes text) {
    struct token_cursor cursor = {.text = text};
    for (size_t kind = 0; kind < TOKEN_KINDS; kind++)
        cursor.next[kind] = find_marker(text, 0, kind);
    return cursor;
}

/* In a mangled name the length comes before the marker, perhaps right after other digits. */
static struct span measure_mangled(const struct token_cursor *cursor, size_t marker) {
    size_t start = marker;
    size_t length = 0;
    for (size_t worth = 1; worth <= 100 && length < SHORTEST_NAME; worth *= 10) {
        if (start == cursor->position || !is_digit(cursor->text.data[start - 1]))
            break;
        length += worth * (size_t)(cursor->text.data[--start] - '0');
    }
    return (struct span){start, length < SHORTEST_NAME ? 0 : marker - start + length};
}

/* `__nv_static_`, the length, an underscore, and so many characters. */
static struct span measure_static(const struct token_cursor *cursor, size_t marker) {
    struct bytes rest = bytes_from(cursor->text, marker + strlen(markers[KIND_STATIC]));
    unsigned length;
    if (!text_take_number(&rest, &length) || !text_take(&rest, "_"))
        return (struct span){marker, 0};
    return (struct span){marker, cursor->text.size - rest.size - marker + length};
}

static bool take_name(struct bytes text, struct span place, struct bytes *token) {
    if (!place.size || !bytes_slice(text, place.start, place.size, token))
        return false;
    for (size_t i = 0; i < token->size; i++) {
        if (!is_letter(token->data[i]) && !is_digit(token->data[i]) && token->data[i] != '_')
            return false;
    }
    return true;
}

bool token_cursor_next(struct token_cursor *cursor, struct bytes *token) {
    for (;;) {
        size_t first = 0;
        for (size_t kind = 0; kind < TOKEN_KINDS; kind++) {
            if (cursor->next[kind] < cursor->position)
                cursor->next[kind] = find_marker(cursor->text, cursor->position, kind);
            first = cursor->next[kind] < cursor->next[first] ? kind : first;
        }
        size_t marker = cursor->next[first];
        if (marker == cursor->text.size)
            return false;
        struct span place =
            (first == KIND_STATIC ? measure_static : measure_mangled)(cursor, marker);
        bool is_token = place.size <= LONGEST_TOKEN && take_name(cursor->text, place, token);
        cursor->position = is_token ? place.start + place.size : marker + 1;
        if (is_token)
            return true;
    }
}

size_t tokens_find(const struct tokens *tokens, struct bytes token) {
    size_t index = 0;
    while (index < tokens->count && !bytes_equal(tokens->items[index], token))
        index++;
    return index;
}

bool tokens_mask(struct bytes text, struct hasher *hasher, struct tokens *tokens) {
    struct token_cursor cursor = token_cursor_start(text);
    size_t hashed = 0;
    tokens->count = 0;
    for (struct bytes token; token_cursor_next(&cursor, &token); hashed = cursor.position) {
        uint8_t index = (uint8_t)tokens_find(tokens, token);
        if (index == MOST_TOKENS)
            return false;
        if (index == tokens->count)
            tokens->items[tokens->count++] = token;
        hasher_add_field(hasher,
                         bytes_of(text.data + hashed, cursor.position - token.size - hashed));
        hasher_add(hasher, bytes_of(&index, sizeof index));
    }
    if (tokens->count)
        hasher_add_field(hasher, bytes_from(text, hashed));
    return tokens->count > 0;
}

const char *tokens_join(struct pool *pool, const struct tokens *tokens, struct error *error) {
    struct buffer joined = {pool, error, .failed = false};
    for (size_t i = 0; i < tokens->count; i++) {
        buffer_append(&joined, tokens->items[i]);
        buffer_append(&joined, bytes_of_text(" "));
    }
    return joined.failed ? NULL : buffer_text(&joined);
}

struct tokens tokens_split(struct bytes joined) {
    struct tokens tokens = {0};
    while (tokens.count < MOST_TOKENS && text_take_word(&joined, " ", &tokens.items[tokens.count]))
        tokens.count++;
    return tokens;
}
