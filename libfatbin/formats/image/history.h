/* The history in an image's config, which tells our layers from the others. Unlike an annotation,
 * it survives docker save and a change of compression. */
#ifndef FORMATS_IMAGE_HISTORY_H
#define FORMATS_IMAGE_HISTORY_H

#include "formats/records/json.h"

static inline json_t *config_diff_ids(const json_t *config) {
    return json_object_get(json_object_get(config, "rootfs"), "diff_ids");
}

/* How many of the top layers we made. */
size_t history_count_own(const json_t *config);
/* Takes that many of those out of the config. */
void history_remove_own(json_t *config, size_t count);
bool history_add_own(json_t *config, const char *diff_id, const char *comment, struct error *error);

#endif
