#include "recording.h"

#include "sidecar/format.h"
#include "sidecar/usage_format.h"

#include <stdio.h>

enum {
    ENTRY_PTX = 1
};

bool recording_is_on(void) {
    return platform_variable(USAGE_VARIABLE, NULL);
}

static bool has_ptx(struct image image) {
    uint64_t size = 1;
    for (uint64_t at = SIDECAR_FATBIN_HEADER_SIZE; image.is_fatbin && size; at += size) {
        size = sidecar_entry_size(image.data + at, image.size - at);
        if (size && image.data[at] == ENTRY_PTX && !image.data[at + 1])
            return true;
    }
    return !image.is_fatbin;
}

/* The recorder finds the images that lie in a library by their pages. */
void recording_note(struct image image, enum passage passage) {
    char record[PATH_SIZE];
    char path[PATH_SIZE];
    if (!image.size || !platform_variable(USAGE_VARIABLE, record) || !has_ptx(image))
        return;
    bool is_kept = passage == PASSAGE_PLAIN;
    const char *ending = image.is_fatbin ? USAGE_FATBIN_ENDING : USAGE_TEXT_ENDING;
    if (!is_kept)
        ending = passage == PASSAGE_TO_LINKER ? USAGE_LINKED_ENDING : USAGE_JIT_OPTIONS_ENDING;
    if (is_kept && platform_lies_in_library(image.data))
        return;
    if (snprintf(path, sizeof path, "%s/%s/%s%s", record,
                 is_kept ? USAGE_GENERATED : USAGE_UNSERVED,
                 sidecar_key_text(sidecar_hash(image.data, image.size)).text, ending) < PATH_SIZE)
        platform_keep(path, image.data, is_kept ? image.size : 0);
}

void recording_forget(const void *data, size_t size) {
    if (recording_is_on())
        platform_drop_pages(data, size);
}
