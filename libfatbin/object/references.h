/* Which references to a fatbin may be changed. docs/internals/architecture.md gives the reasons. */
#ifndef OBJECT_REFERENCES_H
#define OBJECT_REFERENCES_H

#include "object/object.h"

/* Whether a section for wrappers holds any. */
bool references_has_wrapper(struct bytes section);
/* A compiler may address an array from an element or two before its start. */
enum {
    REFERENCE_MARGIN = 16
};

/* What leads into a span, other than the references that fatbins are known to have. */
struct strays {
    bool pointer; /* Formed by code, stored or exported. */
    bool access;  /* Code reads or writes exactly there. */
    bool guess;   /* Code names the page, and could not be followed further. */
};

/* Follows the addresses that the file stores, which gives each fatbin its linkage. */
bool references_find_stored(struct object *object, struct error *error);
/* Reads the code, which gives each bare fatbin its proved references, or an obstacle. */
bool references_prove(struct object *object, struct error *error);

/* Where the fatbins' references lie, in order. */
bool references_list_fields(const struct object *object, struct pool *pool, span_list *fields,
                            struct error *error);

/* One result for each of the sorted spans, in the object's pool; NULL after a failure. */
const struct strays *references_find_strays(struct object *object, const span_list *watched,
                                            struct error *error);

/* Reads the code, which is most of the work on a large file. Only then do fatbins have their
 * ids, and bare ones their references or obstacles. */
bool object_prove_references(struct object *object, struct error *error);

#endif
