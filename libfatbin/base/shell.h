/* Writes a command so that a shell reads it as exactly its arguments. It stands alone, because the
 * command line needs it too. */
#ifndef BASE_SHELL_H
#define BASE_SHELL_H

#include "utf8.h"

#include <stdio.h>
#include <string.h>

#define SHELL_PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-./:"

enum shell {
    SHELL_SH,
    SHELL_CMD,
    SHELL_POWERSHELL,
};

struct shell_line {
    enum shell shell;
    /* The arguments are cmd's own: a %NAME% in them is a variable, and none holds a quote. */
    bool has_variables;
    void (*write)(void *context, const char *text, size_t size);
    void *context;
};

static inline void shell_put(const struct shell_line *line, const char *text) {
    line->write(line->context, text, strlen(text));
}

/* Gives the length of the character. Of the shells, only sh can name one that is not printable. */
static inline size_t shell_put_character(const struct shell_line *line, const char *text) {
    size_t length = utf8_printable_length(text);
    if (length) {
        line->write(line->context, text, length);
        return length;
    }
    char escape[16];
    snprintf(escape, sizeof escape, line->shell == SHELL_SH ? "'$'\\x%02x''" : "\\x%02x",
             (unsigned char)*text);
    shell_put(line, escape);
    return 1;
}

/* PowerShell makes a list at a comma, and parts an option such as -a.b or -a:b. */
static inline bool shell_is_plain(enum shell shell, const char *word) {
    if (shell != SHELL_SH && word[0] == '-' && strpbrk(word, ".:"))
        return false;
    return word[0] && !word[strspn(word, shell == SHELL_SH ? SHELL_PLAIN "," : SHELL_PLAIN)];
}

static inline void shell_quote_for_sh(const struct shell_line *line, const char *word) {
    shell_put(line, "'");
    while (*word) {
        if (*word == '\'')
            shell_put(line, "'\\'");
        word += shell_put_character(line, word);
    }
    shell_put(line, "'");
}

/* Two read the line. cmd knows no \", and expands %NAME% and !NAME! even between quotes, so those
 * marks stand outside them, where any name would have a quote in it. To the program, backslashes
 * are special only before a quote. */
static inline void shell_quote_for_cmd(const struct shell_line *line, const char *word) {
    const char *special = line->has_variables ? "" : "%!\"";
    bool is_quoted = false;
    shell_put(line, *word ? "" : "\"\"");
    while (*word) {
        bool needs_quotes = !strchr(special, *word);
        shell_put(line, is_quoted != needs_quotes ? "\"" : "");
        is_quoted = needs_quotes;
        size_t slashes = strspn(word, "\\");
        line->write(line->context, word, slashes);
        /* strchr finds the end of the word too. */
        if (strchr(special, word[slashes]))
            line->write(line->context, word, slashes);
        shell_put(line, *word == '"' ? "\\^" : "");
        word += slashes ? slashes : shell_put_character(line, word);
    }
    shell_put(line, is_quoted ? "\"" : "");
}

/* PowerShell takes the curly quotes, single and double, for straight ones. */
static inline bool shell_is_single_quote(const char *text) {
    uint32_t point;
    return utf8_decode(text, &point) && (point == '\'' || (point >= 0x2018 && point <= 0x201B));
}

static inline bool shell_is_double_quote(const char *text) {
    uint32_t point;
    return utf8_decode(text, &point) && (point == '"' || (point >= 0x201C && point <= 0x201E));
}

static inline void shell_quote_for_powershell(const struct shell_line *line, const char *word) {
    /* Windows PowerShell 5 puts such a path in quotes, and its last backslash escapes one. */
    bool has_space = strchr(word, ' ') != NULL;
    shell_put(line, "'");
    while (*word) {
        if (shell_is_single_quote(word))
            shell_put_character(line, word);
        word += shell_put_character(line, has_space && strcmp(word, "\\") == 0 ? "/" : word);
    }
    shell_put(line, "'");
}

/* cmd's `set` lists the variables that start so, removes one, or gives it a value. */
static inline void shell_set_in_powershell(const struct shell_line *line, const char *setting) {
    size_t length = strcspn(setting, "=");
    const char *value = setting + length;
    shell_put(line, *value ? "$env:" : "Get-Item env:");
    line->write(line->context, setting, length);
    if (!value[0] || !value[1]) {
        shell_put(line, *value ? " = $null" : "*");
        return;
    }
    shell_put(line, " = \"");
    for (value++; *value;) {
        const char *end = *value == '%' ? strchr(value + 1, '%') : NULL;
        if (!end) {
            value += shell_put_character(line, value);
            continue;
        }
        if (strncmp(value, "%CD%", 4) == 0) {
            shell_put(line, "${PWD");
        } else {
            shell_put(line, "${env:");
            line->write(line->context, value + 1, (size_t)(end - value) - 1);
        }
        shell_put(line, "}");
        value = end + 1;
    }
    shell_put(line, "\"");
}

static inline bool shell_is_set(const struct shell_line *line, const char *const *arguments) {
    return line->has_variables && strcmp(arguments[0], "set") == 0;
}

/* The arguments end with NULL. No line end is written. */
static inline void shell_write(const struct shell_line *line, const char *const *arguments) {
    if (line->shell == SHELL_POWERSHELL && shell_is_set(line, arguments)) {
        shell_set_in_powershell(line, arguments[1]);
        return;
    }
    /* Without it, PowerShell would only print a quoted name. */
    if (line->shell == SHELL_POWERSHELL && !shell_is_plain(line->shell, arguments[0]))
        shell_put(line, "& ");
    for (; *arguments; arguments++) {
        if (shell_is_plain(line->shell, *arguments))
            shell_put(line, *arguments);
        else if (line->shell == SHELL_SH)
            shell_quote_for_sh(line, *arguments);
        else if (line->shell == SHELL_CMD)
            shell_quote_for_cmd(line, *arguments);
        else
            shell_quote_for_powershell(line, *arguments);
        shell_put(line, arguments[1] ? " " : "");
    }
}

/* Whether this is a line for cmd that PowerShell would read otherwise. */
static inline bool shell_misleads_powershell(const struct shell_line *line,
                                             const char *const *arguments) {
    bool misleads = shell_is_set(line, arguments) || !shell_is_plain(SHELL_CMD, arguments[0]);
    for (; *arguments; arguments++) {
        for (const char *next = *arguments; *next; next++)
            misleads |=
                strchr("%!$`", *next) || shell_is_double_quote(next) || strcmp(next, "\\") == 0;
    }
    return misleads && line->shell == SHELL_CMD;
}

#endif
