#include "base/windows/command_line.h"

#include "base/text.h"
#include "base/windows/win32.h"

/* Backslashes are special only before a quote, the closing one included. */
static void append_quoted(struct buffer *line, const char *text) {
    buffer_format(line, "\"");
    while (*text) {
        size_t backslashes = strspn(text, "\\");
        size_t length = MAX(backslashes, 1);
        if (is_one_of(text[backslashes], "\"") || !text[backslashes])
            buffer_append(line, bytes_of(text, backslashes));
        buffer_format(line, "%s%.*s", *text == '"' ? "\\" : "", (int)length, text);
        text += length;
    }
    buffer_format(line, "\"");
}

wchar_t *command_line_of(struct pool *pool, const wchar_t *program, const char *const *arguments) {
    struct error ignored;
    struct buffer line = {.pool = pool, .error = &ignored};
    const char *name = win32_narrow(pool, program);
    if (!name)
        return NULL;
    /* A program's name has no quote in it, and knows no escapes. */
    buffer_format(&line, "\"%s\"", name);
    for (; *arguments; arguments++) {
        buffer_format(&line, " ");
        if (**arguments && text_is_made_of(*arguments, "_-+=.,:/"))
            buffer_format(&line, "%s", *arguments);
        else
            append_quoted(&line, *arguments);
    }
    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return line.failed ? NULL : win32_widen(pool, buffer_text(&line));
}
