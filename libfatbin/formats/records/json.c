#include "formats/records/json.h"

#include "base/limits.h"
#include "base/text.h"

/* A few too many, since strings are not told apart. */
static uint64_t count_values(struct bytes text) {
    uint64_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
    return count;
}

static json_t *parse(struct bytes text, json_type type, const char *name, struct error *error) {
    if (!within_limit(count_values(text), LIMIT_JSON_VALUES, "values", error)) {
        error_add_context(error, "%s", name);
        return NULL;
    }
    json_error_t fault;
    json_t *value = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, &fault);
    if (value && json_typeof(value) == type)
        return value;
    if (!value && json_error_code(&fault) == json_error_out_of_memory) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    error_set(error, FATBIN_ERROR_DAMAGED, "%s is not a JSON %s (%s)", name,
              type == JSON_OBJECT ? "object" : "array",
              !value                ? fault.text
              : type == JSON_OBJECT ? "it is an array"
                                    : "it is an object");
    json_decref(value);
    return NULL;
}

json_t *json_parse_object(struct bytes text, const char *name, struct error *error) {
    return parse(text, JSON_OBJECT, name, error);
}

json_t *json_parse_array(struct bytes text, const char *name, struct error *error) {
    return parse(text, JSON_ARRAY, name, error);
}

int json_append_piece(const char *text, size_t size, void *context) {
    struct buffer *buffer = context;
    buffer_append(buffer, bytes_of(text, size));
    return buffer->failed ? -1 : 0;
}

static bool dump(struct pool *pool, const json_t *value, size_t flags, const char *ending,
                 struct bytes *text, struct error *error) {
    struct buffer buffer = {.pool = pool, .error = error};
    if (!value || json_dump_callback(value, json_append_piece, &buffer, flags))
        return FAIL_NO_MEMORY(error);
    buffer_append(&buffer, bytes_of_text(ending));
    *text = buffer_bytes(&buffer);
    return !buffer.failed;
}

bool json_to_bytes(struct pool *pool, const json_t *value, struct bytes *text,
                   struct error *error) {
    return dump(pool, value, JSON_INDENT(2) | JSON_ENSURE_ASCII, "", text, error);
}

bool json_to_bytes_like(struct pool *pool, const json_t *value, struct bytes *text,
                        struct error *error) {
    struct bytes rest = *text;
    size_t indent = 0;
    bool is_ascii = true;
    for (text_skip_past(&rest, "\n"); text_take(&rest, " ");)
        indent++;
    for (size_t i = 0; i < text->size; i++)
        is_ascii &= text->data[i] < 0x80;
    const char *ending = text->size && text->data[text->size - 1] == '\n' ? "\n" : "";
    return dump(pool, value, JSON_INDENT(indent) | (is_ascii ? JSON_ENSURE_ASCII : 0), ending, text,
                error);
}

void json_append(struct buffer *buffer, const json_t *value) {
    if (!buffer->failed &&
        (!value || json_dump_callback(value, json_append_piece, buffer,
                                      JSON_COMPACT | JSON_SORT_KEYS | JSON_ENSURE_ASCII)))
        buffer->failed = !FAIL_NO_MEMORY(buffer->error);
}

static bool take_mark(struct bytes *text, const char *mark) {
    while (text->size && is_one_of(text->data[0], WHITE_SPACE))
        *text = bytes_from(*text, 1);
    return text_take(text, mark);
}

/* Removes all up to the colon, comma or bracket that ends the next name or value. */
static struct bytes take_value(struct bytes *text) {
    take_mark(text, "");
    size_t end = 0;
    for (size_t depth = 0; end < text->size; end++) {
        uint8_t next = text->data[end];
        bool closes = next == '}' || next == ']';
        if (!depth && (closes || next == ',' || next == ':'))
            break;
        depth = closes ? depth - 1 : depth + (next == '{' || next == '[');
        while (next == '"' && ++end < text->size && text->data[end] != '"')
            end += text->data[end] == '\\';
    }
    struct bytes value = bytes_of(text->data, MIN(end, text->size));
    *text = bytes_from(*text, end);
    return value;
}

static bool visit_member(struct bytes name, struct bytes value, json_visitor *visit, void *context,
                         struct error *error) {
    if (name.size > 1 && name.data[0] == '"' && name.data[name.size - 1] == '"' &&
        !memchr(name.data, '\\', name.size))
        return visit(context, bytes_of(name.data + 1, name.size - 2), value, error);
    json_t *decoded = name.size && name.data[0] == '"'
                          ? json_loadb((const char *)name.data, name.size, JSON_DECODE_ANY, NULL)
                          : NULL;
    bool visited = decoded ? visit(context, bytes_of_text(json_string_value(decoded)), value, error)
                           : FAIL_DAMAGED(error, "it is not a whole JSON object");
    json_decref(decoded);
    return visited;
}

bool json_for_each_member(struct bytes text, json_visitor *visit, void *context,
                          struct error *error) {
    text_take(&text, UTF8_BYTE_ORDER_MARK);
    bool goes_on = take_mark(&text, "{");
    bool is_closed = goes_on && take_mark(&text, "}");
    while (goes_on && !is_closed) {
        struct bytes name = take_value(&text);
        struct bytes value = take_mark(&text, ":") ? take_value(&text) : (struct bytes){0};
        is_closed = value.size && take_mark(&text, "}");
        goes_on = value.size && (is_closed || take_mark(&text, ","));
        if (goes_on && !visit_member(name, value, visit, context, error))
            return false;
    }
    take_mark(&text, "");
    return (is_closed && !text.size) || FAIL_DAMAGED(error, "it is not a whole JSON object");
}

bool json_copy_text(struct pool *pool, const json_t *object, const char *key, const char **copy,
                    struct error *error) {
    *copy = json_text_of(object, key);
    return !*copy || (*copy = pool_copy(pool, bytes_of_text(*copy), error)) != NULL;
}

const char *json_text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

bool json_put(json_t *object, const char *key, json_t *value, struct error *error) {
    return json_object_set_new(object, key, value) == 0 || FAIL_NO_MEMORY(error);
}
