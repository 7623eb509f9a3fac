/* The one layer that fatpatch puts on an image. It takes the place of those that earlier runs left
 * on top, and holds all that then differs from the layers beneath. */
#ifndef FORMATS_IMAGE_OWN_LAYER_H
#define FORMATS_IMAGE_OWN_LAYER_H

#include "tree/node.h"

#define WHITEOUT ".wh."

/* A name that the layers to be replaced have, or hide. */
struct replaced_name {
    const char *name;
    bool is_beneath;      /* The lower layers have it too. */
    struct digest digest; /* Of their file. */
};

struct own_layer {
    size_t replaced_count; /* Of layers. */
    struct table replaced_names;
    string_list hidden; /* Those of them that are no members. */
    enum compression compression;
    struct digest diff_id; /* These two are set when it is written. */
    bool is_empty;
};

/* From the members of the file system, with their fates. A file that has a replaced name must have
 * its content. */
bool own_layer_write(struct own_layer *layer, const struct node *file_system, struct draft *draft,
                     struct error *error);

#endif
