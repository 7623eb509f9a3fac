/* Variant wheels (PEP 825), whose label stands for the properties of the machines that they suit.
 */
#ifndef FORMATS_WHEEL_VARIANT_H
#define FORMATS_WHEEL_VARIANT_H

#include "formats/records/json.h"
#include "tree/node.h"

/* Whether a member's name is that of a wheel's variant.json. */
bool variant_has_name(struct bytes name);
/* The wheel's variant.json, which must have one variant. With a label, it must be that one. */
json_t *variant_read(struct bytes wheel, const char *label, struct error *error);
/* Of a document from variant_read. */
const char *variant_label(json_t *document);
/* Adds a wheel's document to that of its release. */
bool variant_merge(json_t *release, json_t *document, struct error *error);

/* The label that a revised one was made from. */
struct bytes variant_first_label(const char *label);

/* What a wheel's new code makes true. */
struct variant_facts {
    arch_list gpus;
    unsigned cuda_major; /* It becomes 0 if the wheel does not say which driver it needs. */
};

/* Has the rebuilt wheel state the facts. A label stands for one set of properties in a whole
 * release, so other properties get another label. */
bool variant_revise(struct node *node, struct variant_facts *facts, const char **label,
                    struct error *error);

#endif
