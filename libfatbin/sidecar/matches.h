/* What a store holds for one binary, and the entry that adds the binary's new cubins to that. */
#ifndef SIDECAR_MATCHES_H
#define SIDECAR_MATCHES_H

#include "compile/spool.h"
#include "rewrite/order.h"
#include "sidecar/sidecar.h"

/* One module of the binary, and what the store has for it. */
struct match {
    bool has_wrappers;
    uint64_t address; /* From the file's base. */
    struct sidecar_query original;
    struct entry_file *file; /* NULL if the store has nothing for the module. */
    const struct sidecar_module *found;
};

struct matches {
    struct sidecar *sidecar;
    const struct object *object;
    struct match *modules;
    size_t count;
    uint64_t layout;
    const char *wrappers_entry; /* The path of the entry that serves its wrappers; may be NULL. */
};

/* The caller sets the first two fields, and room for the modules. It adds them in the file's order.
 */
void matches_add(struct matches *matches, const struct fatbin *fatbin);
/* Finds what the sidecar library would, and counts the binary among the users of those entries. */
void matches_find(struct matches *matches);
/* These two are for a match with a `file`. The second is false unless the store added a cubin for
 * that architecture. */
struct bytes match_fatbin(const struct match *match);
bool match_ptxas(const struct match *match, struct arch arch, struct ptxas_version *version);

struct new_entry_file {
    const char *name;
    bytes_list parts;
    bool has_slots;
};

/* From what the store has, and the results of the order's jobs. The binary stops using the old
 * entries. */
bool matches_build_entry(struct pool *pool, struct matches *matches, const order_list *order,
                         const struct spool *spool, const char *source,
                         struct new_entry_file *built, struct error *error);

/* Whether the store has code for any of the modules. */
static inline bool matches_any(const struct matches *matches) {
    for (size_t i = 0; i < matches->count; i++) {
        if (matches->modules[i].file)
            return true;
    }
    return false;
}

#endif
