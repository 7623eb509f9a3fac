#include "offers.h"

#include "memo.h"

#include <stdlib.h>
#include <string.h>

void offers_add(struct offers *offers, const struct pack *packs, uint64_t place) {
    for (; packs && offers->count < OFFER_LIMIT; packs = packs->next) {
        const struct sidecar_pack *pack = packs->content;
        const struct sidecar_module *module = &sidecar_modules(pack)[place];
        if (module->cubin_count)
            offers->items[offers->count++] =
                (struct offer){(const char *)pack + module->offset, module->size,
                               sidecar_cubins(pack) + module->first_cubin, module->cubin_count};
    }
}

static bool has_as_good(const struct offer *offer, struct sidecar_cubin cubin) {
    for (uint32_t i = 0; i < offer->cubin_count; i++) {
        if (sidecar_cubin_arch(offer->cubins[i]) == sidecar_cubin_arch(cubin) &&
            sidecar_cubin_release(offer->cubins[i]) >= sidecar_cubin_release(cubin))
            return true;
    }
    return false;
}

static bool has_the_best_of_all(const struct offer *offer, const struct offers *offers) {
    for (const struct offer *other = offers->items; other < offers->items + offers->count;
         other++) {
        for (uint32_t i = 0; i < other->cubin_count; i++) {
            if (!has_as_good(offer, other->cubins[i]))
                return false;
        }
    }
    return true;
}

struct pick {
    const struct offer *offer; /* NULL if there is none. */
    uint32_t index;
};

static bool comes_before(struct sidecar_cubin a, struct sidecar_cubin b) {
    if (sidecar_cubin_arch(a) != sidecar_cubin_arch(b))
        return sidecar_cubin_arch(a) < sidecar_cubin_arch(b);
    return sidecar_cubin_release(a) > sidecar_cubin_release(b);
}

/* The best cubin for the lowest architecture above this one. */
static struct pick pick_after(const struct offers *offers, uint32_t arch) {
    struct pick best = {0};
    for (const struct offer *each = offers->items; each < offers->items + offers->count; each++) {
        for (uint32_t i = 0; i < each->cubin_count; i++) {
            if (sidecar_cubin_arch(each->cubins[i]) <= arch)
                continue;
            if (!best.offer || comes_before(each->cubins[i], best.offer->cubins[best.index]))
                best = (struct pick){each, i};
        }
    }
    return best;
}

static uint64_t offset_of_cubin(const struct offer *offer, uint32_t index) {
    return sidecar_cubins_offset(offer->fatbin, offer->size, offer->cubin_count - index);
}

/* Gives the size, or 0 for a damaged offer. Without `merged` it only measures. */
static uint64_t put_entries(const struct offers *offers, char *merged) {
    uint64_t size = offset_of_cubin(offers->items, 0);
    if (merged)
        memcpy(merged, offers->items->fatbin, size);
    for (struct pick pick = pick_after(offers, 0); size && pick.offer;
         pick = pick_after(offers, sidecar_cubin_arch(pick.offer->cubins[pick.index]))) {
        uint64_t offset = offset_of_cubin(pick.offer, pick.index);
        if (!offset)
            return 0;
        const char *entry = pick.offer->fatbin + offset;
        uint64_t entry_size = sidecar_entry_size(entry, pick.offer->size - offset);
        if (merged)
            memcpy(merged + size, entry, entry_size);
        size += entry_size;
    }
    return size;
}

/* The original's entries, and then the cubins by architecture, as one run would have stored it. */
static const void *merge(const struct offers *offers) {
    struct memo_key memo = {MEMO_MERGED, .first = offers->count};
    for (size_t i = 0; i < offers->count; i++)
        memo.hash = sidecar_key_add(memo.hash,
                                    (struct sidecar_hash){(uintptr_t)offers->items[i].fatbin, 0});
    char *merged = memo_get(memo);
    if (merged)
        return merged;
    uint64_t size = put_entries(offers, NULL);
    merged = size ? malloc(size) : NULL;
    if (!merged)
        return offers->items->fatbin;
    put_entries(offers, merged);
    size -= SIDECAR_FATBIN_HEADER_SIZE;
    memcpy(merged + SIDECAR_FATBIN_HEADER_SIZE - sizeof size, &size, sizeof size);
    memo_put(memo, merged);
    return merged;
}

static struct memo_key memo_of(const void *fatbin) {
    return (struct memo_key){MEMO_HANDED_OVER, .first = (uintptr_t)fatbin};
}

const void *offers_choose(const struct offers *offers) {
    if (!offers->count)
        return NULL;
    size_t i = 0;
    while (i < offers->count && !has_the_best_of_all(&offers->items[i], offers))
        i++;
    const void *fatbin = i < offers->count ? offers->items[i].fatbin : merge(offers);
    if (!offers_gave(fatbin))
        memo_put(memo_of(fatbin), (void *)fatbin);
    return fatbin;
}

bool offers_gave(const void *fatbin) {
    return memo_get(memo_of(fatbin)) != NULL;
}
