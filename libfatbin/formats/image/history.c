#include "formats/image/history.h"

#define AUTHOR "fatpatch"

static bool has_layer(const json_t *step) {
    return !json_is_true(json_object_get(step, "empty_layer"));
}

static size_t count_layers(const json_t *history) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(history); i++)
        count += has_layer(json_array_get(history, i));
    return count;
}

/* A history that does not fit the layers tells nothing, and the lowest layer is never ours. */
size_t history_count_own(const json_t *config) {
    const json_t *history = json_object_get(config, "history");
    size_t layer_count = json_array_size(config_diff_ids(config));
    size_t count = 0;
    if (count_layers(history) != layer_count)
        return 0;
    for (size_t i = json_array_size(history); i-- && count + 1 < layer_count;) {
        const json_t *step = json_array_get(history, i);
        const char *author = json_text_of(step, "created_by");
        if (!has_layer(step))
            continue;
        if (!author || strcmp(author, AUTHOR) != 0 || !json_text_of(step, "comment"))
            break;
        count++;
    }
    return count;
}

void history_remove_own(json_t *config, size_t count) {
    json_t *history = json_object_get(config, "history");
    json_t *diff_ids = config_diff_ids(config);
    bool is_blank = count > 0;
    for (size_t i = json_array_size(history); i--;) {
        if (count && has_layer(json_array_get(history, i))) {
            json_array_remove(history, i);
            json_array_remove(diff_ids, json_array_size(diff_ids) - 1);
            count--;
        } else {
            is_blank &= !json_object_size(json_array_get(history, i));
        }
    }
    if (is_blank)
        json_object_del(config, "history");
}

/* Layers that have no step get a blank one, so that ours is counted rightly. It gets no time of its
 * own, so that the output is reproducible. */
bool history_add_own(json_t *config, const char *diff_id, const char *comment,
                     struct error *error) {
    if (!json_is_array(json_object_get(config, "history")) &&
        !json_put(config, "history", json_array(), error))
        return false;
    json_t *history = json_object_get(config, "history");
    json_t *diff_ids = config_diff_ids(config);
    for (size_t i = count_layers(history); i < json_array_size(diff_ids); i++) {
        if (json_array_append_new(history, json_object()))
            return FAIL_NO_MEMORY(error);
    }
    json_t *step = json_pack("{sO* ss ss}", "created", json_object_get(config, "created"),
                             "created_by", AUTHOR, "comment", comment);
    if (json_array_append_new(history, step) ||
        json_array_append_new(diff_ids, json_string(diff_id)))
        return FAIL_NO_MEMORY(error);
    return true;
}
