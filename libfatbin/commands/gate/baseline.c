#include "commands/gate/baseline.h"

#include "base/limits.h"
#include "base/text.h"

#include <stdio.h>

#define MAGIC "fatpatch-baseline"
#define REMEDY "correct it, or write it again with --write-baseline"

enum {
    VERSION = 1,
    LINE_LIMIT = 4096,
};

struct lines {
    struct bytes rest;
    size_t number;
    char text[LINE_LIMIT];
    struct bytes words; /* In that: in lower case, without a comment, and with single spaces. */
};

/* The next that says anything. One that is too long for `text` says what nothing expects. */
static bool take_line(struct lines *lines) {
    size_t length = 0;
    while (!length && lines->rest.size) {
        struct bytes line = bytes_of(lines->rest.data, 0);
        while (line.size < lines->rest.size && !is_one_of(line.data[line.size], "\r\n"))
            line.size++;
        lines->rest = bytes_from(lines->rest, line.size);
        if (!text_take(&lines->rest, "\r\n"))
            lines->rest = bytes_from(lines->rest, 1);
        lines->number++;
        line.size = bytes_find(line, 0, bytes_of_text("#"));
        line = line.size < LINE_LIMIT ? line : bytes_of_text("...");
        for (struct bytes word; text_take_word(&line, WHITE_SPACE, &word);) {
            if (length)
                lines->text[length++] = ' ';
            for (size_t i = 0; i < word.size; i++)
                lines->text[length++] = to_lower(word.data[i]);
        }
    }
    lines->words = bytes_of(lines->text, length);
    return length > 0;
}

static bool read_heading(struct lines *lines, struct error *error) {
    unsigned version;
    if (text_take(&lines->rest, "\xFF\xFE") || text_take(&lines->rest, "\xFE\xFF"))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "save it as UTF-8", "it is in UTF-16");
    text_take(&lines->rest, UTF8_BYTE_ORDER_MARK);
    if (!take_line(lines) || !text_take(&lines->words, MAGIC " ") ||
        !text_take_number(&lines->words, &version) || lines->words.size)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "check the path; --write-baseline makes one under a name that is free",
                         "it is no baseline, since it does not start with '" MAGIC " %d'", VERSION);
    return version <= VERSION || FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                                           "its version %u is newer than this fatpatch", version);
}

static bool read_growth(struct bytes words, unsigned *growth) {
    unsigned percent;
    if (!text_take(&words, "growth ") || !text_take_number(&words, &percent) ||
        !(text_is(words, "%") || text_is(words, " %")))
        return false;
    *growth = percent;
    return true;
}

static bool read_size(struct bytes words, uint64_t *size) {
    unsigned whole;
    uint64_t thousandths = 0;
    if (!text_take_number(&words, &whole) || whole > 999999)
        return false;
    bool has_point = text_take(&words, ".");
    for (uint64_t step = 100; has_point && words.size && is_digit(words.data[0]);
         step /= 10, words = bytes_from(words, 1))
        thousandths += step * (uint64_t)(words.data[0] - '0');
    text_take(&words, " ");
    uint64_t scale = 1;
    for (size_t i = 0; i < COUNT_OF(size_units); i++, scale *= 1000) {
        *size = whole * scale + thousandths * scale / 1000;
        if (text_is(words, (char[]){to_lower(size_units[i][0]), to_lower(size_units[i][1]), 0}))
            return true;
    }
    return false;
}

static bool read_code(struct bytes words, struct code *code) {
    *code = (struct code){.is_ptx = text_take(&words, "ptx sm_")};
    if (!(code->is_ptx || text_take(&words, "sass sm_")) || !arch_take(&words, &code->arch))
        return false;
    code->is_partial = text_take(&words, " partial");
    return !words.size;
}

static bool starts_entry(struct bytes words) {
    return text_take(&words, "wheel ") || text_take(&words, "conda ") ||
           text_take(&words, "file ") || text_take(&words, "archive ") ||
           text_take(&words, "directory ");
}

/* Each entry has its `binaries` and ends with its `size`, which shows one that was cut short. */
struct parser {
    struct pool *pool;
    struct baseline *baseline;
    struct baseline_entry *open;
    bool has_count;
};

/* Sets *is_known unless the line has no place here. */
static bool read_line(struct parser *parser, struct bytes words, bool *is_known,
                      struct error *error) {
    struct baseline *baseline = parser->baseline;
    struct baseline_entry *entry = parser->open;
    struct code code;
    unsigned number = 0;
    *is_known = true;
    if (!entry && starts_entry(words)) {
        struct baseline_entry fresh = {.key = pool_copy(parser->pool, words, error)};
        if (!fresh.key || !VECTOR_PUSH(parser->pool, error, &baseline->entries, fresh))
            return false;
        *parser = (struct parser){parser->pool, baseline,
                                  &baseline->entries.items[baseline->entries.count - 1], false};
    } else if (!entry) {
        *is_known = read_growth(words, &baseline->growth);
    } else if (read_code(words, &code)) {
        return code_add(parser->pool, &entry->codes, code, error);
    } else if (text_take(&words, "binaries ")) {
        *is_known = parser->has_count = text_take_number(&words, &number) && !words.size;
        entry->binary_count = number;
    } else if (text_take(&words, "driver ")) {
        *is_known = text_take_number(&words, &entry->driver) && !words.size;
    } else {
        *is_known =
            parser->has_count && text_take(&words, "size ") && read_size(words, &entry->size);
        parser->open = NULL;
    }
    return true;
}

bool baseline_parse(struct pool *pool, struct bytes text, struct baseline *baseline,
                    struct error *error) {
    struct lines lines = {.rest = text};
    struct parser parser = {pool, baseline, NULL, false};
    *baseline = (struct baseline){.growth = DEFAULT_GROWTH};
    if (!read_heading(&lines, error) ||
        !within_limit(text.size, LIMIT_METADATA_SIZE, "bytes", error))
        return false;
    if (memchr(text.data, 0, text.size))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, REMEDY,
                         "it has a zero byte, which no text has");
    while (take_line(&lines)) {
        bool is_known;
        const char *expected =
            !parser.open       ? "a package's heading, or such as 'growth 10%'"
            : parser.has_count ? "such as 'sass sm_90', 'ptx sm_90', 'driver 525' or 'size 12.3 MB'"
                               : "such as 'binaries 2'";
        if (!read_line(&parser, lines.words, &is_known, error))
            return false;
        if (!is_known)
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, REMEDY,
                             "line %zu is '%.*s', and should be %s", lines.number,
                             TEXT_ARGUMENT(lines.words), expected);
    }
    return !parser.open || FAIL_WITH(error, FATBIN_ERROR_USAGE, REMEDY,
                                     "it ends before the size of '%s'", parser.open->key);
}

bool baseline_take_over(struct bytes text, struct baseline *baseline, struct error *error) {
    struct lines lines = {.rest = text};
    if (text.size && !read_heading(&lines, error))
        return false;
    while (take_line(&lines))
        read_growth(lines.words, &baseline->growth);
    return true;
}

static const char *format_entry(struct pool *pool, const struct baseline_entry *entry,
                                struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    buffer_format(&text, "%s\n    binaries %zu\n", entry->key, entry->binary_count);
    FOR_EACH (code, &entry->codes)
        buffer_format(&text, "    %s %s%s\n", code->is_ptx ? "ptx" : "sass",
                      arch_name(code->arch).text, code->is_partial ? " partial" : "");
    if (entry->driver)
        buffer_format(&text, "    driver %u\n", entry->driver);
    buffer_format(&text, "    size %s\n", size_text(entry->size).text);
    return text.failed ? NULL : buffer_text(&text);
}

bool baseline_format(struct pool *pool, const struct baseline *baseline, struct bytes *text,
                     struct error *error) {
    struct buffer whole = {.pool = pool, .error = error};
    string_list entries = {0};
    FOR_EACH (entry, &baseline->entries) {
        const char *formatted = format_entry(pool, entry, error);
        if (!formatted || !VECTOR_PUSH(pool, error, &entries, formatted))
            return false;
    }
    VECTOR_SORT(&entries, compare_strings);
    buffer_format(&whole, MAGIC " %d\ngrowth %u%%\n", VERSION, baseline->growth);
    for (size_t i = 0; i < entries.count; i++) {
        if (!i || strcmp(entries.items[i - 1], entries.items[i]) != 0)
            buffer_format(&whole, "\n%s", entries.items[i]);
    }
    *text = buffer_bytes(&whole);
    return !whole.failed;
}
