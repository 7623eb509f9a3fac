/* Reading an object and laying it out anew. Nothing above this asks which format it has. */
#ifndef OBJECT_INTERFACE_H
#define OBJECT_INTERFACE_H

#include "object/object.h"

/* Needs no more than the first OBJECT_PREFIX_SIZE bytes. */
bool object_may_recognise(struct bytes prefix);
enum {
    OBJECT_PREFIX_SIZE = 64
};
bool object_recognises(struct bytes file);

/* Reads the headers. `file` and `options` must outlive the object. Close it even after a failure.
 */
bool object_open(struct object *object, struct bytes file, const struct object_options *options,
                 struct error *error);
/* Accepts a zeroed object. */
void object_close(struct object *object);
const char *object_format_name(const struct object *object);

enum object_glance {
    OBJECT_WITHOUT_FATBINS,
    OBJECT_MAY_HOLD_FATBINS,
    OBJECT_UNREADABLE, /* It shows no fatbin, but is cut short, damaged or packed. */
};

/* A quick look at a file that is recognised. The error says why one is unreadable. */
enum object_glance object_glance(struct bytes file, struct error *error);

/* Finds the fatbins and their wrappers. Copies that start in `superseded` are passed over. */
bool object_find_fatbins(struct object *object, const span_list *superseded, struct error *error);

/* Works out how the file can grow, which may show more obstacles. Unless it is to be laid out, the
 * slow search for bytes to reclaim is made only where the file cannot grow without them. */
bool object_plan_growth(struct object *object, bool will_lay_out, struct error *error);
/* Describes the new file, with zeros where the record goes. */
bool object_lay_out(const struct object *object, const struct rewrite *rewrite,
                    struct layout *layout);
/* The value for `checksum_offset` in a file that was laid out for this object. */
uint32_t object_checksum(const struct object *object, struct bytes file);

/* Copies the names into the pool. A file whose structure is not read needs nothing. */
bool object_read_needs(const struct object *object, struct pool *pool, struct needs *needs,
                       struct error *error);

struct ways_to_cuda {
    bool is_for_musl;
    bool feeds_linker; /* It imports cuLinkAddData or cuLinkAddFile. */
};

/* The second is sought only `with_imports`. A file whose structure is not read has neither. */
bool object_find_ways_to_cuda(const struct object *object, bool with_imports,
                              struct ways_to_cuda *ways, struct error *error);

#endif
