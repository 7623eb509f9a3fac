#include "sidecar/ptx_text.h"

#include <stdbool.h>
#include <string.h>

static bool has_at(const char *text, size_t size, size_t at, const char *word) {
    return size - at >= strlen(word) && memcmp(text + at, word, strlen(word)) == 0;
}

/* To just after `end`, or to the end of the text. */
static size_t skip_past(const char *text, size_t size, size_t at, const char *end) {
    while (at < size && text[at] && (text[at] != end[0] || !has_at(text, size, at, end)))
        at++;
    return at < size && text[at] ? at + strlen(end) : at;
}

static size_t skip_blanks(const char *text, size_t size, size_t at) {
    while (at < size) {
        if (text[at] == ' ' || (text[at] >= '\t' && text[at] <= '\r'))
            at++;
        else if (text[at] == '/' && has_at(text, size, at, "//"))
            at = skip_past(text, size, at, "\n");
        else if (text[at] == '/' && has_at(text, size, at, "/*"))
            at = skip_past(text, size, at + 2, "*/");
        else
            break;
    }
    return at;
}

size_t ptx_text_skip_blanks(const char *text, size_t size) {
    return skip_blanks(text, size, 0);
}

size_t ptx_text_measure(const char *text, size_t size, size_t *reach) {
    size_t length = 0;
    size_t depth = 0;
    size_t at = 1;
    for (;;) {
        bool starts_statement = at == length;
        if ((at = skip_blanks(text, size, at)) == size)
            break;
        char next = text[at];
        if (next < ' ' || next > '~' || (next == '.' && has_at(text, size, at, PTX_TEXT_START)) ||
            (starts_statement && next != '.' && next != ';'))
            break;
        /* It alone has no mark at its end. */
        if (starts_statement && has_at(text, size, at, ".file")) {
            for (at = skip_past(text, size, skip_past(text, size, at, "\""), "\"");
                 at < size && text[at] && strchr(", 0123456789", text[at]); at++)
                continue;
            while (text[at - 1] == ' ')
                at--;
            length = at;
            continue;
        }
        at = next == '"' ? skip_past(text, size, at + 1, "\"") : at + 1;
        depth += next == '{';
        depth -= depth && next == '}';
        length = !depth && (next == '}' || next == ';') ? at : length;
    }
    *reach = at;
    return length;
}

size_t ptx_text_length(const char *text, size_t size) {
    size_t reach;
    return ptx_text_measure(text, size, &reach);
}
