#include "sidecar/format.h"

#include <stdio.h>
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

struct sidecar_key_text sidecar_key_text(struct sidecar_hash key) {
    struct sidecar_key_text text;
    snprintf(text.text, sizeof text.text, SIDECAR_NUMBER SIDECAR_NUMBER, key.high, key.low);
    return text;
}

bool sidecar_read_number(const char *text, uint64_t *number) {
    static const char digits[] = "0123456789abcdef";
    *number = 0;
    for (size_t i = 0; i < SIDECAR_NUMBER_DIGITS; i++) {
        const char *digit = text[i] ? strchr(digits, text[i]) : NULL;
        if (!digit)
            return false;
        *number = *number << 4 | (uint64_t)(digit - digits);
    }
    return true;
}

bool sidecar_read_key(const char *text, struct sidecar_hash *key) {
    return sidecar_read_number(text, &key->high) &&
           sidecar_read_number(text + SIDECAR_NUMBER_DIGITS, &key->low);
}

size_t sidecar_shape_check(const void *data, size_t size, const char *name) {
    uint64_t hash;
    if (!sidecar_read_number(name, &hash) || size % sizeof(struct sidecar_wrapper))
        return 0;
    return sidecar_hash(data, size).low == hash ? size / sizeof(struct sidecar_wrapper) : 0;
}

/* Tildes tell it from an equal pack that is private to another user. */
bool sidecar_read_pack_name(const char *name, unsigned *driver, uint64_t *hash) {
    size_t length = strspn(name, "0123456789");
    if (!length || length > 4 || name[length] != '-' ||
        !sidecar_read_number(name + length + 1, hash))
        return false;
    *driver = 0;
    for (size_t i = 0; i < length; i++)
        *driver = *driver * 10 + (unsigned)(name[i] - '0');
    const char *rest = name + length + 1 + SIDECAR_NUMBER_DIGITS;
    return strcmp(rest + strspn(rest, "~"), SIDECAR_PACK_ENDING) == 0;
}

static bool module_fits(const struct sidecar_pack *pack, uint64_t size,
                        const struct sidecar_module *module) {
    if (module->offset % SIDECAR_ALIGNMENT || module->offset > size ||
        module->size > size - module->offset)
        return false;
    return (uint64_t)module->first_cubin + module->cubin_count <= pack->cubin_count &&
           (!module->cubin_count || module->size >= SIDECAR_FATBIN_HEADER_SIZE);
}

const struct sidecar_pack *sidecar_pack_check(const void *data, size_t size,
                                              struct sidecar_hash key) {
    const struct sidecar_pack *pack = data;
    if (size < sizeof *pack || memcmp(pack->magic, SIDECAR_PACK_MAGIC, sizeof pack->magic) != 0)
        return NULL;
    if (!sidecar_hash_equal(pack->key, key) || pack->module_count > size ||
        pack->cubin_count > size)
        return NULL;
    uint64_t index_size = sizeof *pack + pack->module_count * sizeof(struct sidecar_module) +
                          pack->cubin_count * sizeof(struct sidecar_cubin);
    if (index_size > size)
        return NULL;
    for (uint64_t i = 0; i < pack->module_count; i++) {
        if (!module_fits(pack, size, &sidecar_modules(pack)[i]))
            return NULL;
    }
    return pack;
}

uint64_t sidecar_entry_size(const void *entry, uint64_t room) {
    struct {
        uint32_t kind;
        uint32_t header_size;
        uint64_t payload_size;
    } start;
    if (room < sizeof start)
        return 0;
    memcpy(&start, entry, sizeof start);
    if (start.header_size > room || start.payload_size > room - start.header_size)
        return 0;
    return start.header_size + start.payload_size;
}

uint64_t sidecar_cubins_offset(const void *fatbin, uint64_t size, uint32_t count) {
    uint64_t total = 0;
    for (uint64_t at = SIDECAR_FATBIN_HEADER_SIZE; at < size; total++) {
        uint64_t entry_size = sidecar_entry_size((const char *)fatbin + at, size - at);
        if (!entry_size)
            return 0;
        at += entry_size;
    }
    if (total < count)
        return 0;
    uint64_t offset = SIDECAR_FATBIN_HEADER_SIZE;
    for (; total > count; total--)
        offset += sidecar_entry_size((const char *)fatbin + offset, size - offset);
    return offset;
}
