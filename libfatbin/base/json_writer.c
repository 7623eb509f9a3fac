#include "base/json_writer.h"

#include "base/utf8.h"

#include <stdio.h>

enum {
    REPLACEMENT_CHARACTER = 0xFFFD,
    FIRST_PAIRED = 0x10000,
    HIGH_SURROGATE = 0xD800,
    LOW_SURROGATE = 0xDC00,
};

static void flush(struct json_writer *writer) {
    writer->failed = writer->failed || writer->write(writer->text, writer->size, writer->context);
    writer->size = 0;
}

static void put_in_parts(struct json_writer *writer, const char *text, size_t size) {
    while (size) {
        if (writer->size == sizeof writer->text)
            flush(writer);
        size_t part = MIN(size, sizeof writer->text - writer->size);
        memcpy(writer->text + writer->size, text, part);
        writer->size += part;
        text += part;
        size -= part;
    }
}

/* Inlined, since most pieces are a byte or two of known size. */
static inline void put(struct json_writer *writer, const char *text, size_t size) {
    if (size > sizeof writer->text - writer->size) {
        put_in_parts(writer, text, size);
        return;
    }
    memcpy(writer->text + writer->size, text, size);
    writer->size += size;
}

static inline void put_all(struct json_writer *writer, const char *text) {
    put(writer, text, strlen(text));
}

static void break_line(struct json_writer *writer) {
    static const char line[] = "\n                                ";
    put(writer, line, MIN(1 + 2 * (size_t)writer->depth, sizeof line - 1));
}

static void start_value(struct json_writer *writer, const char *key) {
    if (writer->has_sibling)
        put_all(writer, ",");
    if (writer->depth)
        break_line(writer);
    if (key) {
        put_all(writer, "\"");
        put_all(writer, key);
        put_all(writer, "\": ");
    }
    writer->has_sibling = true;
}

static void open_with(struct json_writer *writer, const char *key, const char *bracket) {
    start_value(writer, key);
    put_all(writer, bracket);
    writer->depth++;
    writer->has_sibling = false;
}

static void close_with(struct json_writer *writer, const char *bracket) {
    writer->depth--;
    if (writer->has_sibling)
        break_line(writer);
    put_all(writer, bracket);
    writer->has_sibling = true;
}

void write_object(struct json_writer *writer, const char *key) {
    open_with(writer, key, "{");
}

void write_array(struct json_writer *writer, const char *key) {
    open_with(writer, key, "[");
}

void write_object_end(struct json_writer *writer) {
    close_with(writer, "}");
}

void write_array_end(struct json_writer *writer) {
    close_with(writer, "]");
}

static void put_escape(struct json_writer *writer, uint32_t point) {
    static const char named[] = "\"\\\b\f\n\r\t";
    const char *name = point < 0x80 ? strchr(named, (int)point) : NULL;
    char escape[24];
    if (name)
        snprintf(escape, sizeof escape, "\\%c", "\"\\bfnrt"[name - named]);
    else if (point < FIRST_PAIRED)
        snprintf(escape, sizeof escape, "\\u%04X", point);
    else
        snprintf(escape, sizeof escape, "\\u%04X\\u%04X",
                 HIGH_SURROGATE + ((point - FIRST_PAIRED) >> 10), LOW_SURROGATE + (point & 0x3FF));
    put_all(writer, escape);
}

static bool is_plain(unsigned char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

void write_text(struct json_writer *writer, const char *key, const char *text) {
    start_value(writer, key);
    put_all(writer, text ? "\"" : "null");
    while (text && *text) {
        size_t length = 0;
        uint32_t point;
        while (is_plain((unsigned char)text[length]))
            length++;
        put(writer, text, length);
        if (!length) {
            length = utf8_decode(text, &point);
            put_escape(writer, length ? point : REPLACEMENT_CHARACTER);
        }
        text += MAX(length, 1);
    }
    if (text)
        put_all(writer, "\"");
}

void write_number(struct json_writer *writer, const char *key, uint64_t number) {
    char digits[24];
    start_value(writer, key);
    snprintf(digits, sizeof digits, "%llu", (unsigned long long)number);
    put_all(writer, digits);
}

void write_flag(struct json_writer *writer, const char *key, bool flag) {
    start_value(writer, key);
    put_all(writer, flag ? "true" : "false");
}

bool json_writer_finish(struct json_writer *writer) {
    put_all(writer, "\n");
    flush(writer);
    return !writer->failed;
}
