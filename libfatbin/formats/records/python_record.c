#include "formats/records/python_record.h"

#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"

#include <stdlib.h>

#define HASH_PREFIX "sha256="

/* Stops before the comma or the line end. Inside quotes, "" is one quote. */
static const char *take_field(struct pool *pool, struct bytes *text, struct error *error) {
    struct buffer field = {.pool = pool, .error = error};
    bool quoted = text_take(text, "\"");
    while (text->size && (quoted || !is_one_of(text->data[0], ",\r\n"))) {
        if (quoted && text_take(text, "\"") && !bytes_start_with(*text, bytes_of_text("\""))) {
            quoted = false;
            continue;
        }
        size_t length = 1;
        while (length < text->size && text->data[length] > ',')
            length++;
        buffer_append(&field, bytes_of(text->data, length));
        *text = bytes_from(*text, length);
    }
    return field.failed ? NULL : buffer_text(&field);
}

bool python_record_parse(struct pool *pool, struct bytes text, record_row_list *rows,
                         struct error *error) {
    while (text.size) {
        struct bytes start = text;
        const char *fields[] = {"", "", ""};
        size_t count = 0;
        (void)(rows->count == 0 && text_take(&text, UTF8_BYTE_ORDER_MARK));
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

struct record_hash {
    char text[64];
};

static struct record_hash python_record_hash(const struct digest *digest) {
    struct record_hash hash = {HASH_PREFIX};
    text_put_base64(hash.text + strlen(HASH_PREFIX), digest_bytes(digest), "-_");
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

/* Rows count from the directory that holds the .dist-info, unless they are absolute. Old ones use
 * backslashes. */
static const char *path_of(struct pool *pool, const char *record_path, const struct record_row *row,
                           const struct recorded_files *files, struct error *error) {
    bool is_absolute = files->are_on_disk && path_root_length(row->path);
    char *path = pool_format(pool, error, "%s%s%s", is_absolute ? "" : record_path,
                             is_absolute ? "" : "/../../", row->path);
    const char *real = NULL;
    for (char *slash = path; slash && (slash = strchr(slash, '\\'));)
        *slash = '/';
    if (!path || (is_absolute && !path_resolve_if_there(pool, path, &real, error)))
        return NULL;
    path_simplify(path + path_root_length(path));
    return real ? real : path;
}

bool python_record_update(struct pool *pool, const char *record_path, struct bytes *text,
                          const struct recorded_files *files, bool *lists_any,
                          struct error *error) {
    struct pool scratch = {0};
    struct buffer result = {.pool = pool, .error = error};
    record_row_list rows = {0};
    result.failed = !python_record_parse(&scratch, *text, &rows, error);
    FOR_EACH (row, &rows) {
        const char *path = result.failed ? NULL : path_of(&scratch, record_path, row, files, error);
        const struct recorded_file *file = NULL;
        result.failed =
            !path || !recorded_find(files, path, strtoull(row->size, NULL, 10), &file, error);
        *lists_any |= recorded_at(files, path) != NULL;
        if (file && strcmp(row->hash, python_record_hash(&file->digest).text) != 0)
            python_record_append(&result, row->path, &file->digest, file->size,
                                 text_contains(row->line, "\r\n") ? "\r\n" : "\n");
        else
            buffer_append(&result, row->line);
    }
    pool_free(&scratch);
    *text = buffer_bytes(&result);
    return !result.failed;
}

/* conda's builders edit libraries after RECORD is written, so only conda's own hash counts there.
 */
static const char *fault_of(const struct record_row *row, struct recorded_file *file,
                            bool has_all) {
    struct bytes hash = bytes_of_text(row->hash);
    /* Some builders pad it. */
    hash.size = bytes_find(hash, strlen(HASH_PREFIX), bytes_of_text("="));
    if (!file)
        return has_all && row->path[0] && !text_ends_with(row->path, "/")
                   ? "is in RECORD, but missing"
                   : NULL;
    file->is_listed = true;
    if (file->is_condas)
        return NULL;
    if (bytes_start_with(hash, bytes_of_text(HASH_PREFIX)) &&
        !text_is(hash, python_record_hash(&file->digest).text))
        return "has another hash in RECORD";
    return row->size[0] && strtoull(row->size, NULL, 10) != file->size
               ? "has another size in RECORD"
               : NULL;
}

bool python_record_audit(const char *record_path, const record_row_list *rows,
                         const struct recorded_files *files, bool has_all, string_list *faults,
                         struct error *error) {
    bool audited = true;
    for (size_t i = 0; audited && i < rows->count; i++) {
        struct pool pool = {0};
        const char *path = path_of(&pool, record_path, &rows->items[i], files, error);
        const char *fault =
            path ? fault_of(&rows->items[i], recorded_at(files, path), has_all) : NULL;
        audited = path && (!fault || recorded_add_fault(files->pool, faults, rows->items[i].path,
                                                        fault, error));
        pool_free(&pool);
    }
    return audited;
}
