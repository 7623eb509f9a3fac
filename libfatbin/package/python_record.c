#include "package/python_record.h"

#include "base/limits.h"
#include "base/path.h"

#include <nettle/base64.h>

#define HASH_PREFIX "sha256="

const struct changed_file *changed_file_at(const changed_file_list *files, const char *path) {
    FOR_EACH (file, files) {
        if (strcmp(file->path, path) == 0)
            return file;
    }
    return NULL;
}

/* Stops before the comma or the line end. Inside quotes, "" is one quote. */
static const char *take_field(struct pool *pool, struct bytes *text, struct error *error) {
    struct buffer field = {.pool = pool, .error = error};
    bool quoted = text_take(text, "\"");
    while (text->size && (quoted || !is_one_of(text->data[0], ",\r\n"))) {
        if (quoted && text_take(text, "\"") && !bytes_start_with(*text, bytes_of_text("\""))) {
            quoted = false;
            continue;
        }
        buffer_append(&field, bytes_of(text->data, 1));
        *text = bytes_from(*text, 1);
    }
    return field.failed ? NULL : buffer_text(&field);
}

bool python_record_parse(struct pool *pool, struct bytes text, record_row_list *rows,
                         struct error *error) {
    while (text.size) {
        struct bytes start = text;
        const char *fields[] = {"", "", ""};
        size_t count = 0;
        (void)(rows->count == 0 && text_take(&text, "\xEF\xBB\xBF"));
        do {
            struct pool dropped = {0};
            bool is_kept = count < COUNT_OF(fields);
            const char *field = take_field(is_kept ? pool : &dropped, &text, error);
            bool is_read = field != NULL;
            pool_free(&dropped);
            if (!is_read)
                return false;
            if (is_kept)
                fields[count++] = field;
        } while (text_take(&text, ","));
        text_take(&text, "\r");
        text_take(&text, "\n");
        start.size -= text.size;
        if (!within_limit(rows->count + 1, LIMIT_MEMBERS, "rows in a RECORD", error) ||
            !VECTOR_PUSH(pool, error, rows,
                         (struct record_row){start, fields[0], fields[1], fields[2]}))
            return false;
    }
    return true;
}

struct record_hash python_record_hash(const struct digest *digest) {
    struct record_hash hash = {HASH_PREFIX};
    char *encoded = hash.text + strlen(HASH_PREFIX);
    struct base64_encode_ctx encoder;
    base64url_encode_init(&encoder);
    size_t length = base64_encode_update(&encoder, encoded, sizeof digest->bytes, digest->bytes);
    base64_encode_final(&encoder, encoded + length);
    encoded[strcspn(encoded, "=")] = 0;
    return hash;
}

void python_record_append(struct buffer *text, const char *path, const struct digest *digest,
                          uint64_t size, const char *line_end) {
    const char *quote = strpbrk(path, ",\"\r\n") ? "\"" : "";
    buffer_append(text, bytes_of_text(quote));
    for (const char *next = path; *next; next++)
        buffer_append(text, *next == '"' ? bytes_of_text("\"\"") : bytes_of(next, 1));
    if (digest)
        buffer_format(text, "%s,%s,%" PRIu64 "%s", quote, python_record_hash(digest).text, size,
                      line_end);
    else
        buffer_format(text, "%s,,%s", quote, line_end);
}

const char *python_record_resolve(struct pool *pool, const char *record_path,
                                  const struct record_row *row, struct error *error) {
    /* Rows count from the directory that holds the .dist-info, and old ones use backslashes. */
    char *path = pool_format(pool, error, "%s/../../%s", record_path, row->path);
    for (char *slash = path; slash && (slash = strchr(slash, '\\'));)
        *slash = '/';
    return path ? path_simplify(path) : NULL;
}

bool python_record_update(struct pool *pool, const char *record_path, struct bytes text,
                          const changed_file_list *files, struct bytes *updated,
                          struct error *error) {
    struct pool scratch = {0};
    struct buffer result = {.pool = pool, .error = error};
    record_row_list rows = {0};
    result.failed = !python_record_parse(&scratch, text, &rows, error);
    FOR_EACH (row, &rows) {
        const char *path = python_record_resolve(&scratch, record_path, row, error);
        result.failed |= !path;
        const struct changed_file *file = path ? changed_file_at(files, path) : NULL;
        if (file && strcmp(row->hash, python_record_hash(&file->digest).text) != 0)
            python_record_append(&result, row->path, &file->digest, file->size,
                                 text_contains(row->line, "\r\n") ? "\r\n" : "\n");
        else
            buffer_append(&result, row->line);
    }
    pool_free(&scratch);
    *updated = buffer_bytes(&result);
    return !result.failed;
}
