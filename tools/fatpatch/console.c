#include "console.h"

#include "platform.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static void print_escaped(FILE *stream, const char *text, size_t size, const char *line_break) {
    for (const char *end = text + size; text < end;) {
        size_t length = utf8_printable_length(text);
        if (length)
            fwrite(text, 1, length, stream);
        else if (*text == '\n' && line_break)
            fputs(line_break, stream);
        else
            fprintf(stream, "\\x%02x", (unsigned char)*text);
        text += length ? length : 1;
    }
}

void console_text(FILE *stream, const char *text) {
    print_escaped(stream, text, strlen(text), NULL);
}

void console_coloured(FILE *stream, enum colour colour, const char *text) {
    const char *no_colour = getenv("NO_COLOR");
    if (platform_columns(stream) && !(no_colour && no_colour[0]))
        platform_print_coloured(stream, colour, text);
    else
        fputs(text, stream);
}

void console_line(const char *label, const char *text) {
    fputs(label, stdout);
    console_text(stdout, text);
    putchar('\n');
}

/* Without a stream it only counts the lines. */
static size_t wrap(FILE *stream, const char *label, const char *text) {
    const size_t width = 100;
    size_t indent = strspn(label, " ");
    size_t column = strlen(label);
    size_t lines = 1;
    indent += indent < column ? 2 : 0;
    while (*text) {
        size_t length = strcspn(text, " ");
        if (stream)
            print_escaped(stream, text, length, NULL);
        column += length + 1;
        text += length + strspn(text + length, " ");
        bool breaks = *text && column + strcspn(text, " ") > width;
        column = breaks ? indent : column;
        lines += breaks;
        if (stream && *text)
            fprintf(stream, "%c%*s", breaks ? '\n' : ' ', breaks ? (int)indent : 0, "");
    }
    return lines;
}

void console_paragraph(const char *label, const char *text) {
    fputs(label, stdout);
    wrap(stdout, label, text);
    putchar('\n');
}

size_t console_measure(const char *label, const char *text) {
    return wrap(NULL, label, text);
}

void console_heading(const char *path, enum colour colour, const char *verdict) {
    console_text(stdout, path);
    fputs(": ", stdout);
    console_coloured(stdout, colour, verdict);
}

static void print_message(enum colour colour, const char *label, const char *text) {
    fflush(stdout);
    fputs("fatpatch: ", stderr);
    if (label)
        console_coloured(stderr, colour, label);
    print_escaped(stderr, text, strlen(text), "\n  ");
    fputc('\n', stderr);
    fflush(stderr);
}

void console_error(const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_message(COLOUR_RED, "error: ", text);
}

void console_warning(const char *text) {
    print_message(COLOUR_YELLOW, "warning: ", text);
}

void console_note(const char *text) {
    print_message(COLOUR_GREEN, NULL, text);
}

struct figure figure_count(uint64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct figure figure = {{0}};
    char *next = figure.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *next++ = ',';
        *next++ = digits[i];
    }
    return figure;
}

struct figure figure_size(uint64_t bytes) {
    uint64_t unit = bytes >= 1000000 ? 1000000 : 1000;
    uint64_t tenths = (bytes + unit / 20) / (unit / 10);
    struct figure figure;
    snprintf(figure.text, sizeof figure.text, "%.24s.%u %s", figure_count(tenths / 10).text,
             (unsigned)(tenths % 10), unit == 1000 ? "kB" : "MB");
    return figure;
}

struct figure figure_duration(double seconds) {
    unsigned whole = seconds < 1e9 ? (unsigned)seconds + 1 : 1000000000;
    struct figure figure;
    if (whole < 60)
        snprintf(figure.text, sizeof figure.text, "%u s", whole);
    else if (whole < 3600)
        snprintf(figure.text, sizeof figure.text, "%u min %u s", whole / 60, whole % 60);
    else
        snprintf(figure.text, sizeof figure.text, "%u h %u min", whole / 3600, whole / 60 % 60);
    return figure;
}

struct figure figure_rough_duration(double seconds) {
    struct figure figure;
    if (seconds < 59)
        return figure_duration(seconds);
    snprintf(figure.text, sizeof figure.text, seconds < 7200 ? "%.0f min" : "%.0f h",
             seconds / (seconds < 7200 ? 60 : 3600));
    return figure;
}
