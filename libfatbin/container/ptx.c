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
    if (!text_is(take_token(&text), ".version") ||
        !parse_version(take_token(&text), &header->version) ||
        !text_is(take_token(&text), ".target"))
        return false;
    /* The architecture may stand anywhere in a list such as "texmode_independent, sm_50". */
    do {
        struct bytes token = take_token(&text);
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
