/* What the library adds to a record of use, if the process is being recorded. */
#ifndef SIDECAR_RECORDING_H
#define SIDECAR_RECORDING_H

#include "platform.h"

/* PTX text, or a fatbin. */
struct image {
    const char *data;
    size_t size;
    bool is_fatbin;
};

enum passage {
    PASSAGE_PLAIN,
    PASSAGE_WITH_JIT_OPTIONS,
    PASSAGE_TO_LINKER,
};

bool recording_is_on(void);
/* For an image that is on its way to the driver. */
void recording_note(struct image image, enum passage passage);
/* For read-only pages of a file that we have read ourselves, and that must not pass for used. */
void recording_forget(const void *data, size_t size);

#endif
