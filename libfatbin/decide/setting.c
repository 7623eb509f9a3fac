#include "decide/setting.h"

#include "base/text.h"

static const char *const verbs[] = {"is", "starts with", "ends with"};

static const char *const names[] = {
    "CUDA_CACHE_MAXSIZE",
    "LD_LIBRARY_PATH",
    "PATH",
    "TRITON_PTXAS_PATH",
    "TRITON_PTXAS_BLACKWELL_PATH",
    "TRITON_PTXAS-BLACKWELL_PATH",
    "XLA_FLAGS",
};

bool setting_is_plain(const char *value) {
    return value[0] && text_is_made_of(value, " ._-+=/:(){}");
}

const char *setting_text(struct pool *pool, struct setting setting, struct error *error) {
    return pool_format(pool, error, "%s %s %s", setting.name, verbs[setting.kind], setting.value);
}

static bool take_name(struct bytes *text, struct setting *setting) {
    struct bytes word;
    setting->name = NULL;
    if (!text_take_word(text, " ", &word))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        setting->name = text_is(word, names[i]) ? names[i] : setting->name;
    return setting->name != NULL;
}

static void skip_spaces(struct bytes *text) {
    while (text_take(text, " "))
        continue;
}

bool setting_parse(struct pool *pool, const char *text, struct setting *setting,
                   struct error *error) {
    struct bytes rest = bytes_of_text(text);
    if (!take_name(&rest, setting))
        return FAIL(error, FATBIN_ERROR_USAGE, "'%.60s' is not about a variable that fix sets",
                    text);
    skip_spaces(&rest);
    size_t kind = 0;
    while (kind < COUNT_OF(verbs) && !text_take(&rest, verbs[kind]))
        kind++;
    skip_spaces(&rest);
    setting->kind = (enum setting_kind)kind;
    setting->value = pool_copy(pool, rest, error);
    return setting->value &&
           ((kind < COUNT_OF(verbs) && setting_is_plain(setting->value)) ||
            FAIL(error, FATBIN_ERROR_USAGE,
                 "'%.60s' needs 'is', 'starts with' or 'ends with', and a plain value", text));
}

const char *setting_expand(struct pool *pool, struct setting setting, const char *root,
                           struct error *error) {
    const char *place = strstr(setting.value, SETTING_ROOT);
    if (!place)
        return setting.value;
    return pool_format(pool, error, "%.*s%s%s", (int)(place - setting.value), setting.value, root,
                       place + strlen(SETTING_ROOT));
}

/* What is to come first stands last, since the hooks go through them in order. */
bool settings_add(struct pool *pool, setting_list *settings, struct setting setting,
                  struct error *error) {
    size_t count = 0;
    FOR_EACH (old, settings) {
        bool is_replaced = strcmp(old->name, setting.name) == 0 && old->kind == setting.kind &&
                           (setting.kind == SETTING_IS || strcmp(old->value, setting.value) == 0);
        if (!is_replaced)
            settings->items[count++] = *old;
    }
    settings->count = count;
    return VECTOR_PUSH(pool, error, settings, setting);
}
