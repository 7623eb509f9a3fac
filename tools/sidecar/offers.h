/* What the packs of all stores have for one module, and the one fatbin that has the best of it. */
#ifndef SIDECAR_OFFERS_H
#define SIDECAR_OFFERS_H

#include "stores.h"

enum {
    OFFER_LIMIT = 32
};

struct offer {
    const char *fatbin;
    uint64_t size;
    const struct sidecar_cubin *cubins;
    uint32_t cubin_count;
};

/* Its count starts at 0. */
struct offers {
    size_t count;
    struct offer items[OFFER_LIMIT];
};

/* Adds those for the module at this place of the packs' key. */
void offers_add(struct offers *offers, const struct pack *packs, uint64_t place);
/* It has every architecture that any of them has. NULL if there is no offer. */
const void *offers_choose(const struct offers *offers);
/* Whether offers_choose has given this. */
bool offers_gave(const void *fatbin);

#endif
