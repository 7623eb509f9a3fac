/* Finds an object's fatbins, and tells which of them are modules. */
#include "base/limits.h"
#include "fatbin/fatbin.h"
#include "object/embedded.h"
#include "object/format.h"
#include "object/interface.h"
#include "object/links.h"
#include "object/references.h"
#include "object/unlinked.h"

enum {
    HEADERS_SIZE = 80, /* Of a fatbin and its first entry. */
};

static bool is_searched(const struct section *section) {
    return section->role != SECTION_CODE && section->role != SECTION_RECORD &&
           !section->is_for_unwinding;
}

static bool has_magic(struct bytes bytes) {
    return fatbin_find(bytes, 0) < bytes.size;
}

/* A header is mostly zeros, also after some damage, and packed data has hardly any. */
static bool looks_packed(struct bytes bytes) {
    size_t size = MIN(bytes.size, HEADERS_SIZE);
    size_t zeros = 0;
    for (size_t i = 0; i < size; i++)
        zeros += !bytes.data[i];
    return zeros < size / 3;
}

/* Fails if the file registers GPU code and shows none where that belongs. */
static bool check_wrapped_code(const struct object *object, struct error *error) {
    const struct section *home = NULL;
    bool has_wrappers = false;
    FOR_EACH (section, &object->sections) {
        has_wrappers |= section->role == SECTION_WRAPPERS && references_has_wrapper(section->bytes);
        home = section->role == SECTION_FATBINS ? section : home;
    }
    /* An object file's wrapper may name a fatbin in another. */
    if (!has_wrappers || (!home && object->is_unlinked))
        return true;
    FOR_EACH (section, &object->sections) {
        if ((home ? section_is_for_fatbins(section) : is_searched(section)) &&
            has_magic(section->bytes))
            return true;
    }
    if (home && !looks_packed(home->bytes))
        return FAIL_DAMAGED(error,
                            "it registers GPU code, but the header of its fatbin is invalid");
    return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                     "if it works, keep the driver's cache (CUDA_CACHE_PATH) between runs and pass "
                     "it over with --exclude; if not, install it again, or another build",
                     "it registers GPU code that is in no readable fatbin, as when a program "
                     "unpacks its own as it starts");
}

enum object_glance object_glance(struct bytes file, struct error *error) {
    struct object object;
    const struct object_options options = {0};
    bool is_open = object_open(&object, file, &options, error);
    if (is_open && !check_wrapped_code(&object, error)) {
        object_close(&object);
        return OBJECT_UNREADABLE;
    }
    bool has_sections = is_open && object.sections.count;
    bool found = !has_sections && has_magic(file);
    /* The usual place first, since the others are most of the file. */
    for (int usual = 1; has_sections && usual >= 0; usual--) {
        FOR_EACH (section, &object.sections) {
            if (is_searched(section) && (section->role == SECTION_FATBINS) == usual)
                found = found || has_magic(section->bytes);
        }
    }
    object_close(&object);
    return found || (!is_open && !error_is_the_inputs(error)) ? OBJECT_MAY_HOLD_FATBINS
           : is_open                                          ? OBJECT_WITHOUT_FATBINS
                                                              : OBJECT_UNREADABLE;
}

static bool scan_section(struct object *object, const struct section *section,
                         const span_list *superseded, struct error *error) {
    /* Elsewhere the magic may be chance, so only a sound fatbin counts. */
    bool expected = section->role == SECTION_FATBINS || section->role == SECTION_MEMBERS;
    size_t offset = 0;
    /* The file's own header starts no embedded one. */
    size_t searched = section->bytes.data == object->file.data;
    while ((offset = fatbin_find(section->bytes, offset)) < section->bytes.size) {
        struct bytes rest = bytes_from(section->bytes, offset);
        struct fatbin fatbin = {
            .address = section->address + offset,
            .section = section,
            .linkage = object->format->visit_addresses ? FATBIN_BARE : FATBIN_STANDALONE,
            .id = object->fatbins.count,
        };
        if (!fatbin_parse(rest, &fatbin.bytes, error)) {
            if (expected || error->status != FATBIN_ERROR_DAMAGED)
                return FAIL_IN(error, "the fatbin at offset %#" PRIx64,
                               object_offset_of(object, rest));
            offset++;
            continue;
        }
        /* That of an embedded executable is not this file's. */
        struct span embedded = section->role == SECTION_DATA
                                   ? embedded_around(section->bytes, searched, offset)
                                   : (struct span){0};
        searched = embedded.size ? embedded.start + embedded.size : offset + fatbin.bytes.size;
        if (!embedded.size && !span_at(superseded, fatbin.address) &&
            !VECTOR_PUSH(&object->pool, error, &object->fatbins, fatbin))
            return false;
        if (!within_limit(object->fatbins.count, LIMIT_MODULES, "modules", error))
            return false;
        offset = searched;
    }
    return true;
}

static bool check_unpacked_size(const struct object *object, struct error *error) {
    uint64_t size = 0;
    FOR_EACH (fatbin, &object->fatbins) {
        struct entry_cursor entries = entries_of(fatbin->bytes);
        struct entry entry;
        /* One that states too much is refused alone, when it is read. */
        while (entry_take(&entries, &entry))
            size += MIN(entry.group_offset + entry.plain_size, LIMIT_ENTRY_SIZE);
    }
    return within_limit(size, LIMIT_UNPACKED_SIZE, "bytes of GPU code once decompressed", error);
}

static void mark_modules(struct object *object) {
    FOR_EACH (fatbin, &object->fatbins) {
        struct bytes record;
        fatbin->is_module = fatbin_entries(fatbin->bytes).size > 0 &&
                            !standalone_holds_record(fatbin->bytes, &record);
    }
}

bool object_find_fatbins(struct object *object, const span_list *superseded, struct error *error) {
    if (!check_wrapped_code(object, error))
        return false;
    object->has_references = object->sections.count && object->format->visit_addresses;
    if (!object->sections.count &&
        !object_add_section(object, (struct section){.role = SECTION_DATA, .bytes = object->file},
                            error))
        return false;
    FOR_EACH (section, &object->sections) {
        if (is_searched(section) && !scan_section(object, section, superseded, error))
            return false;
    }
    if (!check_unpacked_size(object, error) ||
        (object->has_references && !references_find_stored(object, error)))
        return false;
    mark_modules(object);
    return links_resolve(object, error);
}

bool object_prove_references(struct object *object, struct error *error) {
    if (object->has_references &&
        !(object->is_unlinked ? unlinked_prove : references_prove)(object, error))
        return false;
    FOR_EACH (fatbin, &object->fatbins) {
        if (fatbin->references.count)
            fatbin->id = fatbin->references.items[0].site;
        else if (fatbin->linkage != FATBIN_STANDALONE)
            fatbin->id = fatbin->address;
    }
    return true;
}
