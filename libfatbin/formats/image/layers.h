/* One platform of an image, as the file system that its layers come to. Its node's members are that
 * merged view, and a rebuild writes our own layer. */
#ifndef FORMATS_IMAGE_LAYERS_H
#define FORMATS_IMAGE_LAYERS_H

#include "formats/image/own_layer.h"
#include "tree/format.h"

/* The `state` of such a node. */
struct layers {
    VECTOR(struct blob *) blobs; /* From the lowest. The caller holds them during the visit. */
    size_t own_count;            /* Of those on top that the history says are ours. */
    struct digest config_digest; /* The image's ID. */
    struct own_layer own;
};

/* No content is ever probed for it. */
extern const struct format layers_format;

#endif
