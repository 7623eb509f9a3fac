/* The sidecar library's merging of stores, which has types of its own. */
#include "fuzz.h"
#include "sidecar/memo.h"
#include "sidecar/offers.h"

#include <stdlib.h>

/* In place of the library's memory, which is never freed. */
static void *merged;

void *memo_get(struct memo_key key) {
    (void)key;
    return NULL;
}

void memo_put(struct memo_key key, void *value) {
    if (key.kind == MEMO_MERGED)
        merged = value;
}

/* Its first modules stand for one module in several stores. */
void fuzz_merge(const struct sidecar_pack *pack, struct error *error) {
    struct offers offers = {0};
    for (uint64_t i = 0; i < MIN(pack->module_count, 4); i++) {
        /* A merge takes time by the square of this, and a real module has a few. */
        if (sidecar_modules(pack)[i].cubin_count < 64)
            offers_add(&offers, &(struct pack){NULL, pack}, i);
    }
    REQUIRE(!offers_choose(&offers) == !offers.count, error);
    free(merged);
    merged = NULL;
}
