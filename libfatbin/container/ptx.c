#include "container/ptx.h"

#include "base/text.h"
#include "container/payload.h"

static void skip_blanks_and_comments(struct bytes *text) {
    while (text->size) {
        const char *comment_end = text_take(text, "//")   ? "\n"
                                  : text_take(text, "/*") ? "*/"
                                                          : NULL;
        if (comment_end) {
            if (!text_skip_past(text, comment_end))
                text->size = 0;
        } else if (is_one_of(text->data[0], WHITE_SPACE)) {
            *text = bytes_from(*text, 1);
        } else {
            return;
        }
    }
}

/* A word, or one other character. Empty at the end; a word that touches the end may be cut, so it
 * counts as the end too. */
static struct bytes take_token(struct bytes *text) {
    skip_blanks_and_comments(text);
    size_t length = 0;
    while (length < text->size && (is_letter(text->data[length]) || is_digit(text->data[length]) ||
                                   is_one_of(text->data[length], "._$%")))
        length++;
    struct bytes token = bytes_of(text->data, length == text->size ? 0 : MAX(length, 1));
    *text = bytes_from(*text, MAX(length, 1));
    return token;
}

static bool parse_version(struct bytes token, unsigned *version) {
    unsigned major;
    unsigned minor;
    if (!text_take_number(&token, &major) || !text_take(&token, ".") ||
        !text_take_number(&token, &minor) || token.size || major > 999 || minor > 99)
        return false;
    *version = PTX_VERSION(major, minor);
    return true;
}

bool ptx_parse_header(struct bytes text, struct ptx_header *header) {
    const uint8_t *start = text.data;
    if (!text_is(take_token(&text), ".version") ||
        !parse_version(take_token(&text), &header->version) ||
        !text_is(take_token(&text), ".target"))
        return false;
    /* The architecture may stand anywhere in a list such as "texmode_independent, sm_50". */
    do {
        struct bytes token = take_token(&text);
        header->target_place = (struct span){(uint64_t)(token.data - start), token.size};
        if (text_take(&token, "sm_") || text_take(&token, "compute_"))
            return arch_take(&token, &header->target) && token.size == 0;
    } while (text_is(take_token(&text), ","));
    return false;
}

bool ptx_read_header(const struct entry *entry, struct ptx_header *header, bool *found,
                     struct error *error) {
    for (uint64_t limit = KIB;; limit *= 64) {
        struct pool pool = {0};
        struct bytes text;
        bool readable = payload_read(&pool, entry, limit, &text, error);
        *found = readable && ptx_parse_header(text, header);
        pool_free(&pool);
        if (!readable || *found || limit >= entry->plain_size)
            return readable;
    }
}

bool ptx_read(struct pool *pool, const struct entry *entry, struct bytes *text,
              struct error *error) {
    if (!payload_read(pool, entry, UINT64_MAX, text, error))
        return false;
    text->size = bytes_find(*text, 0, bytes_of("", 1));
    return true;
}

bool ptx_retarget(struct pool *pool, struct bytes *text, struct arch target, struct error *error) {
    struct ptx_header header;
    if (!ptx_parse_header(*text, &header))
        return FAIL_DAMAGED(error, "its PTX does not start with .version and .target");
    struct buffer edited = {.pool = pool, .error = error};
    edited.failed =
        !VECTOR_RESERVE(pool, error, &edited.content, text->size + sizeof(struct arch_name));
    buffer_append(&edited, bytes_of(text->data, header.target_place.start));
    buffer_append(&edited, bytes_of_text(arch_name(target).text));
    buffer_append(&edited, bytes_from(*text, header.target_place.start + header.target_place.size));
    *text = buffer_bytes(&edited);
    return !edited.failed;
}

/* Call it after the opening quote. */
static void skip_string(struct bytes *text) {
    size_t length = 0;
    while (length < text->size && text->data[length] != '"' && text->data[length] != '\n')
        length++;
    *text = bytes_from(*text, length + 1);
}

/* Call it after the opening brace. Bodies are nearly all of the text, so they are not lexed. */
static void skip_block(struct bytes *text) {
    for (size_t depth = 1; depth && text->size;) {
        uint8_t character = text->data[0];
        size_t before = text->size;
        if (character == '/')
            skip_blanks_and_comments(text);
        if (text->size == before)
            *text = bytes_from(*text, 1);
        if (character == '"')
            skip_string(text);
        depth += character == '{';
        depth -= character == '}';
    }
}

/* A declaration ends with a semicolon where a definition has its body. */
bool ptx_list_symbols(struct pool *pool, struct bytes text, symbol_list *symbols,
                      struct error *error) {
    bool in_heading = false;
    size_t parentheses = 0;
    struct bytes name = {0};
    enum symbol_kind kind = SYMBOL_KERNEL;
    while (text.size) {
        struct bytes token = take_token(&text);
        if (text_is(token, ".entry") || text_is(token, ".func")) {
            kind = text_is(token, ".entry") ? SYMBOL_KERNEL : SYMBOL_FUNCTION;
            in_heading = true;
            parentheses = name.size = 0;
        } else if (text_is(token, "\"")) {
            skip_string(&text);
        } else if (text_is(token, "(") || text_is(token, ")")) {
            parentheses += token.data[0] == '(' ? 1 : SIZE_MAX;
        } else if (text_is(token, ".pragma")) {
            text_skip_past(&text, ";");
        } else if (text_is(token, ";")) {
            in_heading = false;
        } else if (text_is(token, "{")) {
            if (in_heading && name.size && !symbol_add(pool, symbols, name, kind, error))
                return false;
            in_heading = false;
            skip_block(&text);
        } else if (!name.size && !parentheses && token.size && token.data[0] != '.') {
            name = token;
        }
    }
    return true;
}
