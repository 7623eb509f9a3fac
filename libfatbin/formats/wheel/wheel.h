/* A wheel that is being read or rewritten. */
#ifndef FORMATS_WHEEL_WHEEL_H
#define FORMATS_WHEEL_WHEEL_H

#include "archive/zip.h"
#include "formats/packages.h"
#include "formats/records/provenance.h"
#include "tree/format.h"

struct wheel {
    struct zip zip;
    const char *stem; /* Of the .dist-info and .data directories. */
    const char *new_stem;
    struct bytes wheel_text;
    struct bytes metadata_text;
    struct wheel_name name;
    struct wheel_name new_name;
    struct provenance provenance;
    const struct error *provenance_failure; /* NULL unless that could not be read. */
};

/* name.c. Reads the wheel's name, and works out the new one's. A wheel in an archive keeps its
 * name, by which other members may know it. */
bool wheel_choose_name(struct node *node, struct error *error);
/* A field of a text in the style of mail headers, on one line. Empty if it is missing. */
const char *wheel_field_text(struct pool *pool, struct bytes text, const char *field,
                             struct error *error);

#endif
