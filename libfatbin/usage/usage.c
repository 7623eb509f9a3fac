#include "usage/usage.h"

#include "base/blob.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "fatbin/fatbin.h"

#define RUN_ENDING ".txt"
#define WHOLE_LIBRARIES "whole-libraries"
#define REMEDY "remove that file, and record the program again"

struct used_module usage_describe_text(struct bytes text) {
    text.size = bytes_find(text, 0, bytes_of("", 1));
    return (struct used_module){sidecar_hash(text.data, text.size), text.size};
}

struct used_module usage_describe(struct bytes fatbin) {
    struct entry_cursor entries = entries_of(fatbin);
    struct entry ptx = {0};
    for (struct entry entry; entry_take(&entries, &entry);) {
        if (entry.kind == ENTRY_PTX)
            ptx = entry;
    }
    if (ptx.kind && !entry_is_compressed(&ptx))
        return usage_describe_text(ptx.payload);
    struct bytes content = ptx.kind ? ptx.payload : fatbin;
    return (struct used_module){sidecar_hash(content.data, content.size), ptx.plain_size};
}

bool usage_add(struct usage *usage, struct used_module module, struct error *error) {
    if (usage_has(usage, module.name))
        return true;
    struct bytes name = bytes_of(&module.name, sizeof module.name);
    name.data = (const uint8_t *)pool_copy(&usage->pool, name, error);
    return name.data && table_put(&usage->pool, &usage->by_name, name, usage, error) &&
           VECTOR_PUSH(&usage->pool, error, &usage->modules, module);
}

static bool list_part(struct pool *pool, const char *directory, const char *part,
                      string_list *paths, struct error *error) {
    const char *path = path_join(pool, directory, part, error);
    /* An archive or git may have dropped one that was empty. */
    return path &&
           (file_info(path).kind == FILE_MISSING || directory_list(pool, path, paths, error));
}

/* "NAME SIZE" */
static bool parse_line(struct bytes line, struct used_module *module) {
    struct bytes name;
    struct bytes size;
    unsigned number;
    if (!text_take_word(&line, WHITE_SPACE, &name) || name.size != SIDECAR_KEY_DIGITS ||
        !sidecar_read_key((const char *)name.data, &module->name))
        return false;
    if (!text_take_word(&line, WHITE_SPACE, &size) || !text_take_number(&size, &number))
        return false;
    module->ptx_size = number;
    return !size.size && !text_take_word(&line, WHITE_SPACE, &size);
}

static bool read_lines(struct usage *usage, struct bytes text, struct error *error) {
    (void)text_take(&text, UTF8_BYTE_ORDER_MARK);
    for (struct bytes line; text_take_word(&text, "\r\n", &line);) {
        struct bytes rest = line;
        struct bytes first;
        struct used_module module;
        if (!text_take_word(&rest, WHITE_SPACE, &first) || first.data[0] == '#')
            continue;
        if (text_is(first, WHOLE_LIBRARIES))
            usage->has_whole_libraries = true;
        else if (!parse_line(line, &module))
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, REMEDY,
                             "'%.*s' is not a module's name and size", TEXT_ARGUMENT(line));
        else if (!usage_add(usage, module, error))
            return false;
    }
    return true;
}

/* What was copied may have been cut short, and is then not the code that the program will load. */
static bool read_generated(struct usage *usage, const char *path, struct bytes content,
                           struct error *error) {
    struct sidecar_hash hash = sidecar_hash(content.data, content.size);
    struct bytes fatbin;
    bool is_text = text_ends_with(path, USAGE_TEXT_ENDING);
    if (!text_starts_with(path_name(path), sidecar_key_text(hash).text) ||
        (!is_text && !fatbin_parse(content, &fatbin, error)))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, REMEDY, "it has changed since it was recorded");
    struct used_module module = is_text ? usage_describe_text(content) : usage_describe(fatbin);
    const char *kept = pool_copy(&usage->pool, bytes_of_text(path), error);
    return kept && VECTOR_PUSH(&usage->pool, error, &usage->generated, kept) &&
           usage_add(usage, module, error);
}

static bool read_file(struct usage *usage, const char *path, struct error *error) {
    bool is_run = text_ends_with(path, RUN_ENDING);
    bool is_image =
        text_ends_with(path, USAGE_TEXT_ENDING) || text_ends_with(path, USAGE_FATBIN_ENDING);
    if (path_name(path)[0] == '.' || !(is_run || is_image))
        return true;
    struct blob *content = blob_of_file(path, error);
    if (!content)
        return false;
    bool is_read = within_limit(content->bytes.size, LIMIT_ENTRY_SIZE, "bytes", error) &&
                   (is_run ? read_lines(usage, content->bytes, error)
                           : read_generated(usage, path, content->bytes, error));
    blob_release(&content);
    return is_read || FAIL_IN(error, "%s", path);
}

static bool check_version(struct pool *pool, const char *directory, struct error *error) {
    const char *data = path_join(pool, directory, USAGE_DATA, error);
    string_list later = {0};
    if (!data || !path_expand(pool, directory, "v[2-9]/runs", &later, error))
        return false;
    if (later.count)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "upgrade fatpatch",
                         "%s is a record of use in a later format", directory);
    return file_info(data).kind == FILE_DIRECTORY ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE,
                     "check --used, or 'used' in fatpatch.toml; 'fatpatch run --record DIR -- "
                     "COMMAND' makes one",
                     "%s is not a record of use", directory);
}

static bool read_record(struct pool *pool, struct usage *usage, const char *directory,
                        struct error *error) {
    string_list paths = {0};
    string_list unserved = {0};
    if (!check_version(pool, directory, error) ||
        !(directory = path_resolve(pool, directory, error)))
        return false;
    if (!list_part(pool, directory, USAGE_RUNS, &paths, error) ||
        !list_part(pool, directory, USAGE_GENERATED, &paths, error) ||
        !list_part(pool, directory, USAGE_UNSERVED, &unserved, error))
        return false;
    FOR_EACH (path, &paths) {
        if (!read_file(usage, *path, error))
            return false;
    }
    FOR_EACH (path, &unserved) {
        usage->with_jit_options += text_ends_with(*path, USAGE_JIT_OPTIONS_ENDING);
        usage->linked += text_ends_with(*path, USAGE_LINKED_ENDING);
    }
    return true;
}

bool usage_read(struct usage *usage, const char *directory, struct error *error) {
    struct pool pool = {0};
    bool is_read = read_record(&pool, usage, directory, error);
    pool_free(&pool);
    return is_read;
}

/* The directory itself may be one that others use, so what is private lies in another. */
bool usage_create(const char *directory, struct error *error) {
    static const char *const parts[] = {USAGE_DATA, USAGE_RUNS, USAGE_GENERATED, USAGE_UNSERVED};
    struct pool pool = {0};
    bool created = directory_create(directory, error);
    for (size_t i = 0; created && i < COUNT_OF(parts); i++) {
        const char *path = path_join(&pool, directory, parts[i], error);
        created = path && directory_create_private(path, error);
    }
    pool_free(&pool);
    return created;
}

bool usage_write_run(const struct usage *usage, size_t first, const char *directory, uint64_t run,
                     struct error *error) {
    struct pool pool = {0};
    struct buffer text = {.pool = &pool, .error = error};
    if (usage->has_whole_libraries)
        buffer_format(&text, WHOLE_LIBRARIES "\n");
    for (size_t i = first; i < usage->modules.count; i++)
        buffer_format(&text, "%s %" PRIu64 "\n",
                      sidecar_key_text(usage->modules.items[i].name).text,
                      MIN(usage->modules.items[i].ptx_size, 999999999));
    const char *home = text.failed ? NULL : path_join(&pool, directory, USAGE_RUNS, error);
    const char *path =
        home ? pool_format(&pool, error, "%s/" SIDECAR_NUMBER RUN_ENDING, home, run) : NULL;
    struct draft *draft = path ? draft_create_for(DRAFT_REPLACEMENT, home, error) : NULL;
    bool written = draft && draft_append(draft, buffer_bytes(&text), error) &&
                   draft_publish(draft, path, error);
    draft_close(draft);
    pool_free(&pool);
    return written;
}
