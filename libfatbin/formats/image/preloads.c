#include "formats/image/preloads.h"

#include "base/text.h"
#include "sidecar/preload.h"

#define SEPARATORS ": \t\n"

/* Earlier releases wrote the last two. */
static bool names_library(struct bytes word, const char *store) {
    static const char *const names[] = {
        PRELOAD_PATH("$PLATFORM"),     PRELOAD_PATH("x86_64"),         PRELOAD_PATH("aarch64"),
        "/fatpatch-sidecar-x86_64.so", "/fatpatch-sidecar-aarch64.so",
    };
    if (!text_take(&word, "/") || !text_take(&word, store))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_is(word, names[i]))
            return true;
    }
    return false;
}

static bool find_word(struct bytes text, const char *store, struct bytes *word) {
    for (struct bytes line; text_take_word(&text, "\n", &line);) {
        line.size = bytes_find(line, 0, bytes_of_text("#"));
        while (text_take_word(&line, SEPARATORS, word)) {
            if (names_library(*word, store))
                return true;
        }
    }
    return false;
}

bool preloads_name(struct bytes text, const char *store) {
    struct bytes word;
    return find_word(text, store, &word);
}

/* The text before our word, and after it. Without one, all comes before. */
struct halves {
    bool has_word;
    struct bytes before;
    struct bytes after;
};

static struct halves split(struct bytes text, const char *store) {
    struct bytes word;
    if (!find_word(text, store, &word))
        return (struct halves){false, text, bytes_of_text("")};
    size_t start = (size_t)(word.data - text.data);
    return (struct halves){true, bytes_of(text.data, start), bytes_from(text, start + word.size)};
}

bool preloads_edit_list(struct pool *pool, struct bytes *text, const char *store, const char *word,
                        struct error *error) {
    struct halves halves = split(*text, store);
    struct buffer edited = {.pool = pool, .error = error};
    bool starts_line = !halves.before.size || halves.before.data[halves.before.size - 1] == '\n';
    buffer_append(&edited, halves.before);
    if (word && halves.has_word)
        buffer_format(&edited, "%s", word);
    else if (word)
        buffer_format(&edited, "%s%s\n", starts_line ? "" : "\n", word);
    else if (starts_line)
        text_take(&halves.after, "\n");
    buffer_append(&edited, halves.after);
    *text = buffer_bytes(&edited);
    return !edited.failed;
}

/* Ours comes last, behind a sanitizer or an allocator that wants to be first. */
bool preloads_edit_variable(struct pool *pool, const char **variable, const char *store,
                            const char *word, struct error *error) {
    struct halves halves = split(bytes_of_text(*variable + strlen(PRELOAD_VARIABLE)), store);
    struct buffer edited = {.pool = pool, .error = error};
    if (!word && halves.has_word && halves.before.size)
        halves.before.size--;
    else if (!word && halves.has_word)
        halves.after = bytes_from(halves.after, 1);
    buffer_format(&edited, PRELOAD_VARIABLE);
    buffer_append(&edited, halves.before);
    if (word)
        buffer_format(&edited, "%s%s", !halves.has_word && halves.before.size ? ":" : "", word);
    buffer_append(&edited, halves.after);
    *variable = strcmp(buffer_text(&edited), PRELOAD_VARIABLE) == 0 ? NULL : buffer_text(&edited);
    return !edited.failed;
}

bool preloads_strip_variable(struct pool *pool, const char **variable, struct error *error) {
    return !text_starts_with(*variable, PRELOAD_VARIABLE) ||
           preloads_edit_variable(pool, variable, SIDECAR_DIRECTORY, NULL, error);
}
