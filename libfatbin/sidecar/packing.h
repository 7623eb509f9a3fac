/* Writing the packs of a key anew, from what the store has and what a run has compiled. The caller
 * holds the store's lock. */
#ifndef SIDECAR_PACKING_H
#define SIDECAR_PACKING_H

#include "compile/spool.h"
#include "rewrite/order.h"
#include "sidecar/packs.h"

struct packing {
    struct sidecar *sidecar;
    struct sidecar_hash key;
    size_t module_count;
    struct barrier barrier; /* Of the file that the code is from. */
    const struct fatbin_callbacks *monitor;

    struct packs own;
    struct packed_module *modules;
};

/* The caller has set the fields before `own`. This takes in what the key has. Close it even after a
 * failure. */
bool packing_open(struct packing *packing, struct error *error);
/* Takes in a module of another key's pack, which must stay open. */
bool packing_take(struct packing *packing, size_t place, const struct pack *pack, size_t its_place,
                  struct error *error);
/* Adds the results of the order's jobs. They replace what the store had in their place. */
bool packing_add(struct packing *packing, size_t place, const struct module_order *order,
                 const struct spool *spool, struct error *error);
/* Writes one pack for each CUDA major among the cubins, with all that a driver for that major
 * loads, and removes the packs before them. */
bool packing_write(struct packing *packing, struct error *error);
void packing_close(struct packing *packing);

/* Stores a shape under its layout. */
bool packing_put_shape(struct sidecar *sidecar, uint64_t layout, struct bytes wrappers,
                       struct error *error);

#endif
