#include "base/toml.h"

#include "base/file.h"
#include "base/limits.h"
#include "base/text.h"

#include <stdlib.h>

#define SIZE_LIMIT (4 * MIB)

struct parser {
    struct pool *pool;
    struct error *error;
    const char *path;
    struct bytes rest;
    unsigned line;
    VECTOR(struct bytes) comments; /* Since the last heading or pair. */
    bool has_lost_comment;
};

bool toml_fail(const char *path, unsigned line, const char *cause, const char *remedy,
               struct error *error) {
    return cause &&
           FAIL_WITH(error, FATBIN_ERROR_USAGE, remedy, "%s, line %u: %s", path, line, cause);
}

static bool fail(const struct parser *parser, const char *cause) {
    return toml_fail(parser->path, parser->line, cause,
                     "write [headings], and lines such as key = \"value\" or key = [\"a\", \"b\"]",
                     parser->error);
}

static bool is_at(const struct parser *parser, const char *set) {
    return parser->rest.size && is_one_of(parser->rest.data[0], set);
}

static void skip_comment(struct parser *parser) {
    struct bytes comment = parser->rest;
    comment.size = bytes_find(comment, 0, bytes_of_text("\n"));
    parser->rest = bytes_from(parser->rest, comment.size);
    comment.size -= comment.data[comment.size - 1] == '\r';
    parser->has_lost_comment |=
        !VECTOR_PUSH(parser->pool, parser->error, &parser->comments, comment);
}

static void skip(struct parser *parser, bool lines_too) {
    while (is_at(parser, lines_too ? "# \t\r\n" : "# \t\r")) {
        parser->line += is_at(parser, "\n");
        if (is_at(parser, "#"))
            skip_comment(parser);
        else
            parser->rest = bytes_from(parser->rest, 1);
    }
}

static bool give_comments(struct parser *parser, struct toml_table *table, const char *key) {
    FOR_EACH (each, &parser->comments) {
        struct toml_comment comment = {key, pool_copy(parser->pool, *each, parser->error)};
        if (!comment.text || !VECTOR_PUSH(parser->pool, parser->error, &table->comments, comment))
            return false;
    }
    parser->comments.count = 0;
    return !parser->has_lost_comment;
}

static bool take_escape(struct parser *parser, struct buffer *text) {
    char digits[5] = "";
    if (is_at(parser, "\\\"tn")) {
        char letter = (char)parser->rest.data[0];
        buffer_format(text, "%c", letter == 't' ? '\t' : letter == 'n' ? '\n' : letter);
        parser->rest = bytes_from(parser->rest, 1);
        return true;
    }
    if (text_take(&parser->rest, "u00") && parser->rest.size >= 2)
        memcpy(digits, parser->rest.data, 2);
    unsigned long code = strtoul(digits, NULL, 16);
    parser->rest = bytes_from(parser->rest, 2);
    buffer_format(text, "%c", (char)code);
    return (code && code < 0x80) || fail(parser, "a backslash starts no escape that is known");
}

/* A word with no quotes ends at one of `ends`, and may have spaces in it. */
static const char *take_text(struct parser *parser, const char *ends) {
    struct buffer text = {.pool = parser->pool, .error = parser->error};
    skip(parser, false);
    const char *quote = text_take(&parser->rest, "\"")  ? "\""
                        : text_take(&parser->rest, "'") ? "'"
                                                        : NULL;
    while (parser->rest.size && !is_at(parser, "\n") && !is_at(parser, quote ? quote : ends)) {
        struct bytes next = bytes_of(parser->rest.data, 1);
        parser->rest = bytes_from(parser->rest, 1);
        if (!quote || *quote != '"' || !text_is(next, "\\"))
            buffer_append(&text, next);
        else if (!take_escape(parser, &text))
            return NULL;
    }
    while (!quote && text.content.count &&
           is_one_of(text.content.items[text.content.count - 1], WHITE_SPACE))
        text.content.items[--text.content.count] = 0;
    bool is_whole =
        !text.failed &&
        (quote ? text_take(&parser->rest, quote) || fail(parser, "a quotation mark is not closed")
               : text.content.count || fail(parser, "a name or a value is missing"));
    skip(parser, false);
    return is_whole ? buffer_text(&text) : NULL;
}

static bool take_header(struct parser *parser, struct toml_table *table) {
    *table = (struct toml_table){.is_item = text_take(&parser->rest, "["), .line = parser->line};
    while ((table->name = take_text(parser, ".]#")) && text_take(&parser->rest, "."))
        continue;
    return table->name && (text_take(&parser->rest, table->is_item ? "]]" : "]") ||
                           fail(parser, "a heading's bracket is not closed"));
}

static bool take_values(struct parser *parser, string_list *values) {
    skip(parser, false);
    if (is_at(parser, "{"))
        return fail(parser, "a table in braces is not read");
    bool is_list = text_take(&parser->rest, "[");
    do {
        skip(parser, is_list);
        if (is_list && is_at(parser, "]"))
            break;
        const char *value = take_text(parser, is_list ? ",]#" : "#");
        if (!value || !VECTOR_PUSH(parser->pool, parser->error, values, value))
            return false;
        skip(parser, is_list);
    } while (is_list && text_take(&parser->rest, ","));
    return !is_list || text_take(&parser->rest, "]") ||
           fail(parser, "a list's bracket is not closed");
}

static bool take_pair(struct parser *parser, struct toml_table *table) {
    struct toml_pair pair = {.line = parser->line};
    char *key = (char *)take_text(parser, "=#");
    if (!key || !(text_take(&parser->rest, "=") || fail(parser, "an equals sign is missing")))
        return false;
    for (pair.key = key; *key; key++)
        *key = to_lower(*key == '_' ? '-' : *key);
    FOR_EACH (earlier, &table->pairs) {
        if (strcmp(earlier->key, pair.key) == 0)
            return fail(parser, "a key is given twice under one heading");
    }
    return within_limit(table->pairs.count, 100, "keys under one heading", parser->error) &&
           take_values(parser, &pair.values) &&
           VECTOR_PUSH(parser->pool, parser->error, &table->pairs, pair);
}

/* A heading or a pair, to the end of its line. */
static bool take_line(struct parser *parser, toml_table_list *tables) {
    bool is_heading = text_take(&parser->rest, "[");
    struct toml_table new;
    if (is_heading &&
        (!take_header(parser, &new) || !VECTOR_PUSH(parser->pool, parser->error, tables, new)))
        return false;
    struct toml_table *table = &tables->items[tables->count - 1];
    if (!is_heading && !take_pair(parser, table))
        return false;
    skip(parser, false);
    if (parser->rest.size && !is_at(parser, "\n"))
        return fail(parser, "there is more after the value");
    return give_comments(
        parser, table, is_heading ? TOML_HEADING : table->pairs.items[table->pairs.count - 1].key);
}

bool toml_parse(struct pool *pool, const char *path, struct bytes text, toml_table_list *tables,
                struct error *error) {
    struct parser parser = {pool, error, path, text, .line = 1};
    if (!VECTOR_PUSH(pool, error, tables, (struct toml_table){"", .line = 1}))
        return false;
    if (memchr(parser.rest.data, 0, parser.rest.size))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "save it as UTF-8",
                         "%s is UTF-16, or is not text", path);
    text_take(&parser.rest, UTF8_BYTE_ORDER_MARK);
    for (skip(&parser, true); parser.rest.size; skip(&parser, true)) {
        if (!take_line(&parser, tables))
            return false;
    }
    return give_comments(&parser, &tables->items[tables->count - 1], TOML_END);
}

bool toml_read(struct pool *pool, const char *path, toml_table_list *tables, struct error *error) {
    struct bytes text;
    if (file_info(path).size > SIZE_LIMIT)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check the path", "%s is larger than 4 MiB",
                         path);
    return file_read(pool, path, &text, error) && toml_parse(pool, path, text, tables, error);
}

string_list toml_list_of(const struct toml_table *table, const char *key) {
    FOR_EACH (pair, &table->pairs) {
        if (strcmp(pair->key, key) == 0)
            return pair->values;
    }
    return (string_list){0};
}

const char *toml_text_of(const struct toml_table *table, const char *key) {
    string_list values = toml_list_of(table, key);
    return values.count == 1 ? values.items[0] : NULL;
}

void toml_put_comments(struct buffer *buffer, const toml_comment_list *comments, const char *key) {
    FOR_EACH (comment, comments) {
        if (strcmp(comment->key, key) == 0)
            buffer_format(buffer, "%s\n", comment->text);
    }
}

static void put_string(struct buffer *buffer, const char *text) {
    buffer_format(buffer, "\"");
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == 0x7F)
            buffer_format(buffer, "\\u%04X", (unsigned)*text);
        else
            buffer_format(buffer, "%s%c", is_one_of(*text, "\\\"") ? "\\" : "", *text);
    }
    buffer_format(buffer, "\"");
}

void toml_put_text(struct buffer *buffer, const char *key, const char *text) {
    buffer_format(buffer, "%s = ", key);
    put_string(buffer, text);
    buffer_format(buffer, "\n");
}

void toml_put_list(struct buffer *buffer, const char *key, const string_list *texts) {
    bool is_long = texts->count > 3;
    for (size_t i = 0; i < texts->count; i++) {
        buffer_format(buffer, "%s%s%s", i ? "" : key, i ? "," : " = [",
                      is_long ? "\n  "
                      : i     ? " "
                              : "");
        put_string(buffer, texts->items[i]);
    }
    buffer_format(buffer, "%s", !texts->count ? "" : is_long ? ",\n]\n" : "]\n");
}
