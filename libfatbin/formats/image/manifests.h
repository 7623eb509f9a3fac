/* An image's indexes, manifests and configs: OCI's index.json, and the manifest.json of docker
 * save. One archive may have both, which then share their configs. */
#ifndef FORMATS_IMAGE_MANIFESTS_H
#define FORMATS_IMAGE_MANIFESTS_H

#include "formats/image/parts.h"

/* The `state` of an image's node. It has a member for each config, whose name starts with a slash,
 * and a child for each of those that has GPU code. */
struct image {
    struct parts parts;
    struct table platforms; /* By the digests of their configs. */
    string_list own_parts;  /* What earlier runs made, in it and in its output. */
};

/* Walks each platform. Either text may be empty. */
bool manifests_visit(struct image *image, struct bytes oci, struct bytes docker,
                     struct error *error);
/* Adds each new layer, with the configs and manifests that lead to it, and changes the two texts.
 */
bool manifests_update(struct image *image, struct bytes *oci, struct bytes *docker,
                      struct error *error);

#endif
