#include "wrappers.h"

#include "memo.h"
#include "offers.h"
#include "recording.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A shape that the file has, and the packs for its content. */
struct fit {
    struct fit *next;
    const struct pack *packs;
    size_t count;
    size_t served_count; /* How many of the wrappers have been dealt with. */
    struct sidecar_wrapper wrappers[];
};

struct search {
    const struct loaded *loaded;
    const struct store *store;
    struct fit *fits;
    bool has_shape;
    enum fate fate;
};

/* NULL unless a wrapper has its pointer there. */
static const char *target_of(const struct loaded *loaded, uint64_t slot) {
    uint32_t magic;
    const char *target;
    memcpy(&magic, loaded->base + slot - sizeof target, sizeof magic);
    memcpy((void *)&target, loaded->base + slot, sizeof target);
    return magic == SIDECAR_WRAPPER_MAGIC ? target : NULL;
}

static bool is_in_place(const struct loaded *loaded, const struct sidecar_wrapper *wrapper) {
    if (wrapper->slot < sizeof(void *) ||
        !loaded_holds(loaded, wrapper->slot - sizeof(void *), 2 * sizeof(void *)) ||
        !loaded_holds(loaded, wrapper->address, wrapper->size))
        return false;
    const char *target = target_of(loaded, wrapper->slot);
    return target == loaded->base + wrapper->address || offers_gave(target);
}

/* docs/internals/sidecar.md says why a stamp is enough. */
static struct sidecar_hash find_key(const struct search *search, const struct fit *fit,
                                    uint64_t shape) {
    const struct loaded *loaded = search->loaded;
    struct sidecar_hash key;
    char stamp[PATH_SIZE];
    uint64_t size = 0;
    for (size_t i = 0; i < fit->count; i++)
        size += fit->wrappers[i].size;
    bool is_large = size > SIDECAR_ALWAYS_READ_SIZE;
    bool has_identity = is_large && store_name_stamp(search->store, shape,
                                                     loaded->base + fit->wrappers->address, stamp);
    if (has_identity && store_read_stamp(stamp, &key))
        return key;
    if (is_large)
        log_line("%s has no stamp, so its modules are read in full", loaded->path);
    key = (struct sidecar_hash){0};
    for (const struct sidecar_wrapper *each = fit->wrappers; each < fit->wrappers + fit->count;
         each++) {
        key = sidecar_key_add(key, sidecar_hash(loaded->base + each->address, each->size));
        recording_forget(loaded->base + each->address, each->size);
    }
    /* If the file has changed meanwhile, no file will ever fit this stamp. */
    if (has_identity)
        platform_create(stamp, sidecar_key_text(key).text);
    return key;
}

/* NULL if it is damaged. */
static struct fit *read_shape(const char *directory, const char *name) {
    char path[PATH_SIZE];
    size_t size;
    snprintf(path, sizeof path, "%s/%s", directory, name);
    const void *data = platform_map(path, &size);
    if (!data)
        return NULL;
    size_t count = sidecar_shape_check(data, size, name);
    struct fit *fit = count ? calloc(1, sizeof *fit + size) : NULL;
    if (fit) {
        fit->count = count;
        memcpy(fit->wrappers, data, size);
    }
    platform_unmap(data, size);
    return fit;
}

static void take_shape(void *context, const char *directory, const char *name) {
    struct search *search = context;
    uint64_t shape;
    if (!sidecar_read_number(name, &shape) || name[SIDECAR_NUMBER_DIGITS])
        return;
    search->has_shape = true;
    struct fit *fit = read_shape(directory, name);
    if (!fit) {
        search->fate = search->fate > FATE_DAMAGED ? search->fate : FATE_DAMAGED;
        return;
    }
    size_t placed = 0;
    while (placed < fit->count && is_in_place(search->loaded, &fit->wrappers[placed]))
        placed++;
    if (placed == fit->count)
        fit->packs =
            store_packs(search->store, find_key(search, fit, shape), fit->count, &search->fate);
    if (!fit->packs) {
        free(fit);
        return;
    }
    fit->next = search->fits;
    search->fits = fit;
}

/* The lowest that is left in any shape; 0 if there is none. */
static uint64_t next_slot(const struct fit *fits) {
    uint64_t slot = 0;
    for (; fits; fits = fits->next) {
        if (fits->served_count < fits->count &&
            (!slot || fits->wrappers[fits->served_count].slot < slot))
            slot = fits->wrappers[fits->served_count].slot;
    }
    return slot;
}

static long swap(const struct loaded *loaded, struct fit *fits) {
    long count = 0;
    for (uint64_t slot; (slot = next_slot(fits));) {
        struct offers offers;
        offers.count = 0;
        for (struct fit *fit = fits; fit; fit = fit->next) {
            if (fit->served_count < fit->count && fit->wrappers[fit->served_count].slot == slot)
                offers_add(&offers, fit->packs, fit->served_count++);
        }
        const void *fatbin = offers_choose(&offers);
        count += fatbin && loaded_write(loaded, slot, (uintptr_t)fatbin);
    }
    return count;
}

/* It reads all the file's data, so it is done only for a summary. */
static long count_unserved(const struct loaded *loaded) {
    long count = 0;
    uint64_t start;
    uint64_t size;
    for (size_t i = 0; loaded_data(loaded, i, &start, &size); i++) {
        uint64_t first = (start + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
        for (uint64_t at = first; at + 2 * sizeof(void *) <= start + size; at += sizeof(void *)) {
            const char *target = target_of(loaded, at + sizeof(void *));
            count += target && loaded_holds(loaded, (uintptr_t)target - (uintptr_t)loaded->base,
                                            SIDECAR_FATBIN_HEADER_SIZE);
        }
    }
    return count;
}

/* A later store may change what an earlier look has counted. */
static void count_for_summary(const struct loaded *loaded, long served, enum fate fate) {
    struct memo_key memo = {MEMO_OBJECT, sidecar_hash(loaded->path, strlen(loaded->path)),
                            (uintptr_t)loaded->base, 0};
    long *counted = memo_get(memo);
    if (!counted) {
        counted = calloc(FATE_COUNT, sizeof *counted);
        if (!counted)
            return;
        memo_put(memo, counted);
    }
    long counts[FATE_COUNT] = {[FATE_SERVED] = served};
    counts[fate] = count_unserved(loaded);
    for (enum fate each = 0; each < FATE_COUNT; each++) {
        log_count(each, counts[each] - counted[each]);
        counted[each] = counts[each];
    }
}

void wrappers_serve(const struct loaded *loaded) {
    struct search search = {loaded, .fate = FATE_NOT_STORED};
    uint64_t layout = sidecar_layout(loaded->table, loaded->table_size);
    for (search.store = stores_newest(); search.store; search.store = search.store->earlier) {
        char directory[PATH_SIZE];
        if (snprintf(directory, sizeof directory, "%s/" SIDECAR_LAYOUTS "/" SIDECAR_NUMBER,
                     search.store->path, layout) < PATH_SIZE)
            platform_list(directory, take_shape, &search);
    }
    long count = swap(loaded, search.fits);
    if (count)
        log_line("swapped %ld wrapped modules of %s", count, loaded->path);
    else if (search.has_shape)
        log_line("passed on %s: its modules are %s", loaded->path, fate_words[search.fate]);
    if (log_wants_summary())
        count_for_summary(loaded, count, search.fate);
    while (search.fits) {
        struct fit *next = search.fits->next;
        free(search.fits);
        search.fits = next;
    }
}
