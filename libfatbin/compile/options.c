#include "compile/options.h"

#include "base/text.h"

/* Windows builds record quotes, and backslashes before them. */
#define SEPARATORS WHITE_SPACE "\"\\"

enum {
    TAKES_VALUE = 1 << 0,
    DROPPED = 1 << 1,
};

/* Nothing here can name a file. Either name may follow one dash or two. */
static const struct option {
    const char *long_name;
    const char *short_name;
    unsigned traits;
} known_options[] = {
    {"Ofast-compile", "Ofc", TAKES_VALUE},
    {"allow-expensive-optimizations", NULL, TAKES_VALUE},
    {"def-load-cache", "dlcm", TAKES_VALUE},
    {"def-store-cache", "dscm", TAKES_VALUE},
    {"device-debug", "g", 0},
    {"device-function-maxrregcount", "func-maxrregcount", TAKES_VALUE},
    {"device-stack-protector", NULL, TAKES_VALUE},
    {"disable-optimizer-constants", "disable-optimizer-consts", 0},
    {"dont-merge-basicblocks", "no-bb-merge", 0},
    {"fmad", NULL, TAKES_VALUE},
    {"force-load-cache", "flcm", TAKES_VALUE},
    {"force-store-cache", "fscm", TAKES_VALUE},
    {"generate-line-info", "lineinfo", 0},
    {"legacy-bar-warp-wide-behavior", NULL, 0},
    {"make-errors-visible-at-exit", NULL, 0},
    {"maxntid", NULL, TAKES_VALUE},
    {"maxrregcount", NULL, TAKES_VALUE},
    {"minnctapersm", NULL, TAKES_VALUE},
    {"opt-level", "O", TAKES_VALUE},
    {"optimize-float-atomics", "opt-fp-atomics", 0},
    {"override-directive-values", NULL, 0},
    {"position-independent-code", "pic", TAKES_VALUE},
    {"preserve-relocs", NULL, 0},
    {"register-usage-level", "regUsageLevel", TAKES_VALUE},
    {"return-at-end", "ret-end", 0},
    {"sp-bounds-check", NULL, 0},
    {"suppress-debug-info", NULL, 0},
    {"uumn", NULL, 0},

    /* TensorFlow records this on code that is linked; a relocatable cubin would not load. */
    {"compile-only", "c", DROPPED},
    /* The target is ours to choose. */
    {"gpu-name", "arch", TAKES_VALUE | DROPPED},
    {"machine", "m", TAKES_VALUE | DROPPED},
    /* These change no code, but ptxas 13 writes its options into the cubin. */
    {"split-compile", NULL, TAKES_VALUE | DROPPED},
    {"verbose", "v", DROPPED},
    {"disable-warnings", "w", DROPPED},
    {"suppress-async-bulk-multicast-advisory-warning", NULL, DROPPED},
    {"suppress-double-demote-warning", NULL, DROPPED},
    {"suppress-sparse-mma-advisory-info", NULL, DROPPED},
    {"suppress-stack-size-warning", NULL, DROPPED},
    {"warn-on-double-precision-use", "warn-double-usage", DROPPED},
    {"warn-on-local-memory-usage", "warn-lmem-usage", DROPPED},
    {"warn-on-spills", "warn-spills", DROPPED},
    /* A newer GPU brings harmless new warnings. */
    {"warning-as-error", "Werror", DROPPED},
};

static bool is_plain_value(struct bytes value) {
    for (size_t i = 0; i < value.size; i++) {
        if (!is_letter(value.data[i]) && !is_digit(value.data[i]) &&
            !is_one_of(value.data[i], ",_"))
            return false;
    }
    return value.size > 0;
}

/* Matches "-name", "-name=value", "-name value", and for one letter "-O3". */
static bool match(struct bytes word, const char *name, bool takes_value, struct bytes *rest,
                  struct bytes *value) {
    if (!name || !text_take(&word, name))
        return false;
    if (!takes_value)
        return word.size == 0;
    if (word.size == 0)
        return text_take_word(rest, SEPARATORS, value);
    bool attached = text_take(&word, "=") || (!name[1] && is_digit(word.data[0]));
    *value = word;
    return attached;
}

static const struct option *take_option(struct bytes word, struct bytes *rest,
                                        struct bytes *value) {
    if (!text_take(&word, "--") && !text_take(&word, "-"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(known_options); i++) {
        const struct option *option = &known_options[i];
        bool takes_value = (option->traits & TAKES_VALUE) != 0;
        if (match(word, option->long_name, takes_value, rest, value) ||
            match(word, option->short_name, takes_value, rest, value))
            return !takes_value || is_plain_value(*value) ? option : NULL;
    }
    return NULL;
}

bool options_filter(struct pool *pool, struct bytes recorded, string_list *arguments,
                    struct bytes *unknown, struct error *error) {
    recorded.size = bytes_find(recorded, 0, bytes_of("", 1));
    *unknown = (struct bytes){0};
    struct bytes word;
    while (text_take_word(&recorded, SEPARATORS, &word)) {
        struct bytes value = {0};
        const struct option *option = take_option(word, &recorded, &value);
        if (!option) {
            *unknown = word;
            return true;
        }
        if (option->traits & DROPPED)
            continue;
        const char *argument =
            option->traits & TAKES_VALUE
                ? pool_format(pool, error, "--%s=%.*s", option->long_name, TEXT_ARGUMENT(value))
                : pool_format(pool, error, "--%s", option->long_name);
        if (!argument || !VECTOR_PUSH(pool, error, arguments, argument))
            return false;
    }
    return true;
}
