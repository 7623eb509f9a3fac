/* What a store holds for one binary, found as the sidecar library finds it; and adding to that. */
#ifndef SIDECAR_MATCHES_H
#define SIDECAR_MATCHES_H

#include "compile/spool.h"
#include "rewrite/order.h"
#include "sidecar/packs.h"

struct stored_cubin {
    struct sidecar_cubin note;
    unsigned driver; /* The oldest that is given it. */
    struct sidecar_hash key;
    size_t place; /* Among that key's modules. */
};

/* One module of the binary. */
struct match {
    const struct fatbin *fatbin;
    bool has_wrappers;
    bool is_hashed;
    struct sidecar_hash hash;
    VECTOR(struct stored_cubin) cubins;
    bool is_untidy; /* Its packs are to be written again, though they may lack nothing. */
};

/* A shape that the binary has, and the key of those modules. */
struct fit {
    uint64_t shape;
    struct sidecar_hash key;
    uint64_t size; /* Of those modules. */
    VECTOR(struct match *) modules;
    bool has_pack;
};

struct matches {
    struct sidecar *sidecar; /* NULL unless a store may serve the binary. */
    struct pool *pool;
    const struct object *object;
    bool is_public; /* All may read the file. */

    VECTOR(struct match) modules;
    uint64_t layout;
    VECTOR(struct fit) fits;
    bool wrappers_are_untidy;
    string_list damaged;
    VECTOR(struct sidecar_stamp) stamps; /* Of the large packs. */
};

/* The caller sets the fields before `modules`, and adds the modules in the file's order. */
bool matches_add(struct matches *matches, const struct fatbin *fatbin, struct error *error);
bool matches_find(struct matches *matches, struct error *error);

bool matches_any(const struct matches *matches);
bool matches_are_untidy(const struct matches *matches);
/* For a module without wrappers. */
static inline struct sidecar_hash match_key(const struct match *match) {
    return sidecar_key_add((struct sidecar_hash){0}, match->hash);
}

/* Of two that run on a GPU, whether the first is the one that it gets. */
bool stored_cubin_beats(const struct stored_cubin *a, const struct stored_cubin *b);
/* The stored cubin that the GPU would pick; NULL if there is none. The driver may be 0 for any. */
const struct stored_cubin *match_pick(const struct match *match, unsigned gpu, unsigned driver);
/* Gives the fatbin that holds it. `open` is zeroed, or has the packs of its key from an earlier
 * call.
 */
bool matches_read(const struct matches *matches, const struct stored_cubin *cubin,
                  struct packs *open, struct bytes *fatbin, struct error *error);

struct delivery {
    const order_list *order;
    const struct spool *spool;
    struct barrier barrier; /* As in a packing. */
    const struct fatbin_callbacks *monitor;
};

/* Adds the results of the order's jobs to the store, under its lock. The cubins of the matches stay
 * as they were found. */
bool matches_store(struct matches *matches, const struct delivery *delivery, struct error *error);

#endif
