#include "object/object.h"

bool object_refuse(struct object *object, const char *why) {
    if (!object->obstacle.present)
        object->obstacle = (struct obstacle){true, FATBIN_REASON_UNSUPPORTED_FILE, why};
    return true;
}

bool object_give_up(struct object *object, const char *why) {
    object->sections.count = 0;
    object->obstacle.present = false;
    return object_refuse(object, why);
}

bool object_add_section(struct object *object, struct section section, struct error *error) {
    if (section.address + section.bytes.size < section.address)
        return FAIL_DAMAGED(error, "section %zu wraps around the address space", section.index);
    return section.bytes.size == 0 || VECTOR_PUSH(&object->pool, error, &object->sections, section);
}

const struct section *object_section_at(const struct object *object, uint64_t address) {
    size_t count = VECTOR_COUNT_UP_TO(&object->sections, address, address);
    const struct section *section = count ? &object->sections.items[count - 1] : NULL;
    return section && range_holds(section->address, section->bytes.size, address) ? section : NULL;
}

struct fatbin *object_fatbin_at(const struct object *object, uint64_t address) {
    /* Most of a library's million pointers lead elsewhere. */
    size_t count = object->fatbins.count;
    if (!count || address < object->fatbins.items[0].address)
        return NULL;
    if (address < object->fatbins.items[count - 1].address)
        count = VECTOR_COUNT_UP_TO(&object->fatbins, address, address);
    struct fatbin *fatbin = &object->fatbins.items[count - 1];
    return range_holds(fatbin->address, fatbin->bytes.size, address) ? fatbin : NULL;
}

struct bytes object_bytes_at(const struct object *object, uint64_t address) {
    const struct section *section = object_section_at(object, address);
    return section ? bytes_from(section->bytes, address - section->address) : bytes_of_text("");
}
