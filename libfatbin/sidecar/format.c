#include "sidecar/format.h"

#include <string.h>

__extension__ typedef unsigned __int128 wide;

static uint64_t fold(uint64_t a, uint64_t b) {
    wide product = (wide)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Each lane also adds its words in plain, so that a product of zero loses nothing. */
struct sidecar_hash sidecar_hash(const void *data, size_t size) {
    static const uint64_t keys[] = {0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93,
                                    0xA0761D6478BD642F};
    uint64_t lanes[2] = {keys[0] ^ size, keys[1]};
    const char *next = data;
    for (size_t left = size, taken; left; left -= taken, next += taken) {
        uint64_t words[4] = {0};
        if ((taken = left) >= sizeof words)
            memcpy(words, next, taken = sizeof words);
        else
            memcpy(words, next, taken);
        uint64_t first = lanes[0];
        lanes[0] = fold(words[0] ^ keys[2], words[1] ^ first) + (lanes[1] ^ words[0]) + words[1];
        lanes[1] = fold(words[2] ^ keys[3], words[3] ^ lanes[1]) + (first ^ words[2]) + words[3];
    }
    return (struct sidecar_hash){fold(lanes[0], keys[0]) + fold(lanes[1], keys[1]),
                                 fold(lanes[0], keys[2]) ^ lanes[1]};
}

bool sidecar_is_entry_name(const char *name) {
    static const char digits[] = "0123456789abcdef";
    return strspn(name, digits) == 16 && name[16] == '-' && strspn(name + 17, digits) == 16 &&
           strcmp(name + 33, SIDECAR_ENTRY_ENDING) == 0;
}

uint64_t sidecar_index_size(const struct sidecar_entry *entry) {
    return sizeof *entry + entry->module_count * sizeof(struct sidecar_module) +
           entry->cubin_count * sizeof(struct sidecar_cubin) + entry->path_size;
}

uint64_t sidecar_index_checksum(const struct sidecar_entry *entry) {
    size_t start = offsetof(struct sidecar_entry, size);
    return sidecar_hash((const char *)entry + start, sidecar_index_size(entry) - start).low;
}

static bool module_fits(const struct sidecar_entry *entry, const struct sidecar_module *module) {
    return module->offset % SIDECAR_ALIGNMENT == 0 && module->offset <= entry->size &&
           module->size <= entry->size - module->offset &&
           (uint64_t)module->first_cubin + module->cubin_count <= entry->cubin_count;
}

const struct sidecar_entry *sidecar_entry_check(const void *data, size_t size) {
    const struct sidecar_entry *entry = data;
    if (size < sizeof *entry || memcmp(entry->magic, SIDECAR_MAGIC, sizeof entry->magic) != 0 ||
        entry->size != size || entry->module_count > size || entry->cubin_count > size ||
        entry->path_size > size || !entry->path_size || sidecar_index_size(entry) > size ||
        entry->checksum != sidecar_index_checksum(entry) ||
        sidecar_path(entry)[entry->path_size - 1])
        return NULL;
    for (uint64_t i = 0; i < entry->module_count; i++) {
        if (!module_fits(entry, &sidecar_modules(entry)[i]))
            return NULL;
    }
    return entry;
}

bool sidecar_fatbin_is_whole(const struct sidecar_entry *entry,
                             const struct sidecar_module *module) {
    return sidecar_hash(sidecar_fatbin(entry, module), module->size).low == module->checksum;
}

static bool comes_before(const struct sidecar_module *module, struct sidecar_query *query) {
    if (module->original_size != query->size)
        return module->original_size < query->size;
    if (!query->is_hashed)
        query->hash = sidecar_hash(query->original, query->size);
    query->is_hashed = true;
    return module->original.low < query->hash.low;
}

const struct sidecar_module *sidecar_find(const struct sidecar_entry *entry,
                                          struct sidecar_query *query) {
    const struct sidecar_module *modules = sidecar_modules(entry);
    uint64_t low = 0;
    for (uint64_t high = entry->module_count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (comes_before(&modules[middle], query))
            low = middle + 1;
        else
            high = middle;
    }
    return low < entry->module_count && modules[low].original_size == query->size &&
                   sidecar_hash_equal(modules[low].original, query->hash)
               ? &modules[low]
               : NULL;
}
