/* Printing for people. Text from an input can neither control the terminal nor break UTF-8. */
#ifndef FATPATCH_CONSOLE_H
#define FATPATCH_CONSOLE_H

#include "../../libfatbin/base/utf8.h"

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* By default an environment or an image takes no more. */
enum {
    SCREEN_LINES = 25
};

enum colour {
    COLOUR_RED = 31,
    COLOUR_GREEN = 32,
    COLOUR_YELLOW = 33,
};

/* Prints control characters and invalid bytes as \xNN. */
void console_text(FILE *stream, const char *text);
/* In colour only on a terminal, and without NO_COLOR. */
void console_coloured(FILE *stream, enum colour colour, const char *text);

/* On stdout: the label, which is ours, then the text and a line end. */
void console_line(const char *label, const char *text);
/* The same, but wrapped, with later lines indented. */
void console_paragraph(const char *label, const char *text);
/* How many lines that would print. */
size_t console_measure(const char *label, const char *text);
/* "PATH: VERDICT" on stdout, without a line end. */
void console_heading(const char *path, enum colour colour, const char *verdict);

/* Whole lines on stderr. Later lines of a message are indented, so none can pass for a message. */
void console_error(const char *format, ...) __attribute__((format(__printf__, 1, 2)));
void console_warning(const char *text);
void console_note(const char *text);

struct figure {
    char text[32];
};

static inline const char *plural(uint64_t count) {
    return count == 1 ? "" : "s";
}

/* "1,420" */
struct figure figure_count(uint64_t count);
/* "83.1 MB" */
struct figure figure_size(uint64_t bytes);
/* "4 min 10 s" */
struct figure figure_duration(double seconds);
/* "4 min" */
struct figure figure_rough_duration(double seconds);

#endif
