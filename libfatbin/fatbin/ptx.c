#include "fatbin/ptx.h"

#include "base/text.h"
#include "fatbin/payload.h"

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
    static const bool matters[UINT8_MAX + 1] = {
        ['/'] = true, ['"'] = true, ['{'] = true, ['}'] = true};
    for (size_t depth = 1; depth && text->size;) {
        size_t plain = 0;
        while (plain + 1 < text->size && !matters[text->data[plain]])
            plain++;
        *text = bytes_from(*text, plain);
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

/* A statement outside any body, as far as it has been read. */
struct heading {
    bool declares;
    bool is_extern;
    size_t parentheses;
    struct bytes name;
    struct symbol symbol;
};

static void read_directive(struct heading *heading, struct bytes token) {
    bool is_code = text_is(token, ".entry") || text_is(token, ".func");
    bool is_data = text_is(token, ".global") || text_is(token, ".const") ||
                   text_is(token, ".texref") || text_is(token, ".surfref");
    heading->is_extern |= text_is(token, ".extern");
    heading->symbol.is_visible |= text_is(token, ".visible");
    if (!is_code && (!is_data || heading->declares))
        return;
    heading->declares = true;
    heading->parentheses = heading->name.size = 0;
    heading->symbol.kind = is_data                    ? SYMBOL_VARIABLE
                           : text_is(token, ".entry") ? SYMBOL_KERNEL
                                                      : SYMBOL_FUNCTION;
}

/* A function's declaration ends with a semicolon where its definition has its body. */
static bool end_heading(struct pool *pool, struct heading *heading, bool has_body,
                        symbol_list *symbols, struct error *error) {
    struct heading ended = *heading;
    *heading = (struct heading){0};
    if (ended.is_extern)
        ended.symbol.kind = SYMBOL_UNDEFINED;
    bool counts = has_body || ended.is_extern || ended.symbol.kind == SYMBOL_VARIABLE;
    return !ended.declares || !ended.name.size || !counts ||
           symbol_add(pool, symbols, ended.name, ended.symbol, error);
}

bool ptx_list_symbols(struct pool *pool, struct bytes text, symbol_list *symbols,
                      struct error *error) {
    struct heading heading = {0};
    while (text.size) {
        struct bytes token = take_token(&text);
        unsigned length;
        if (text_is(token, "\"")) {
            skip_string(&text);
        } else if (text_is(token, "(") || text_is(token, ")")) {
            heading.parentheses += token.data[0] == '(' ? 1 : SIZE_MAX;
        } else if (text_is(token, ".pragma")) {
            text_skip_past(&text, ";");
        } else if (text_is(token, ";") || text_is(token, "{")) {
            if (!end_heading(pool, &heading, token.data[0] == '{', symbols, error))
                return false;
            if (token.data[0] == '{')
                skip_block(&text);
        } else if (!token.size || heading.parentheses) {
            continue;
        } else if (token.data[0] == '.') {
            read_directive(&heading, token);
        } else if (text_is(token, "[") && text_take_number(&text, &length)) {
            heading.symbol.size = length;
        } else if (!heading.name.size && !is_digit(token.data[0])) {
            heading.name = token;
        }
    }
    return true;
}

/* Call it after the opening brace. */
static bool does_nothing(struct bytes *body) {
    for (struct bytes token; (token = take_token(body)).size && !text_is(token, "}");) {
        bool is_label = bytes_start_with(*body, bytes_of_text(":"));
        if (text_is(token, ".loc"))
            text_skip_past(body, "\n");
        else if (token.data[0] == '.' || text_is(token, "ret") || text_is(token, "exit"))
            text_skip_past(body, ";");
        else if (!is_label && !text_is(token, ":"))
            return false;
    }
    return true;
}

/* It leaps from kernel to kernel, since `check` reads all of a library's PTX this way. */
bool ptx_list_empty_kernels(struct pool *pool, struct bytes text, string_list *names,
                            struct error *error) {
    while (text_skip_past(&text, ".entry")) {
        struct bytes name = take_token(&text);
        bool has_arguments =
            text_is(take_token(&text), "(") && text_is(take_token(&text), ".param");
        if (!has_arguments || !text_skip_past(&text, ")"))
            continue;
        struct bytes token;
        while ((token = take_token(&text)).size && !is_one_of(token.data[0], "{;"))
            continue;
        if (!text_is(token, "{") || !does_nothing(&text))
            continue;
        const char *copy = pool_copy(pool, name, error);
        if (!copy || !VECTOR_PUSH(pool, error, names, copy))
            return false;
    }
    return true;
}
