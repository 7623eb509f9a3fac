#include "object/references.h"

#include "base/text.h"
#include "fatbin/fatbin.h"
#include "object/format.h"
#include "object/instruction_set.h"

#include <inttypes.h>

enum {
    WRAPPER_MAGIC = 0x466243B1,
    WRAPPER_SLOT = 8,
    WRAPPER_OF_OBJECT = 1,
    WRAPPER_OF_LINK = 2,
};

/* The first obstacle found is the one reported. */
static bool block(struct object *object, struct fatbin *fatbin, enum fatbin_reason reason,
                  const char *what, uint64_t address, struct error *error) {
    if (fatbin->obstacle.present)
        return true;
    const char *detail =
        pool_format(&object->pool, error, "%s at address %#" PRIx64, what, address);
    fatbin->obstacle = (struct obstacle){true, reason, detail};
    return detail != NULL;
}

/* The version of the wrapper whose slot this is; 0 if it is none. */
static unsigned wrapper_version(const struct object *object, uint64_t site) {
    const struct section *section = object_section_at(object, site - WRAPPER_SLOT);
    if (!section || section->role != SECTION_WRAPPERS)
        return 0;
    struct bytes wrapper = object_bytes_at(object, site - WRAPPER_SLOT);
    if (wrapper.size < WRAPPER_SLOT + sizeof(uint64_t) || load32(wrapper.data) != WRAPPER_MAGIC)
        return 0;
    unsigned version = load32(wrapper.data + 4);
    return version == WRAPPER_OF_OBJECT || version == WRAPPER_OF_LINK ? version : 0;
}

bool references_has_wrapper(struct bytes section) {
    const uint32_t magic = WRAPPER_MAGIC;
    return bytes_find(section, 0, bytes_of(&magic, sizeof magic)) < section.size;
}

static bool note_wrapper(struct object *object, const struct stored_address *stored,
                         unsigned version, struct error *error) {
    struct fatbin *fatbin = object_fatbin_at(object, stored->target);
    if (!fatbin || fatbin->address != stored->target) {
        struct bytes ignored;
        /* nvprune removes the members of device links, and leaves their wrappers. */
        const struct section *section = object_section_at(object, stored->target);
        if (!fatbin && !fatbin_starts_at(object_bytes_at(object, stored->target)) &&
            (!section || (section->role != SECTION_FATBINS && section->role != SECTION_MEMBERS))) {
            object->has_dangling_wrappers = true;
            return true;
        }
        if (fatbin_parse(object_bytes_at(object, stored->target), &ignored, error))
            error_set(error, FATBIN_ERROR_DAMAGED, "it overlaps another, or was superseded");
        return FAIL_IN(error, "the fatbin that the wrapper at address %#" PRIx64 " names",
                       stored->site - WRAPPER_SLOT);
    }
    fatbin->linkage = version == WRAPPER_OF_LINK ? FATBIN_DEVICE_LINK : FATBIN_WRAPPED;
    return VECTOR_PUSH(&object->pool, error, &fatbin->references,
                       (struct reference){
                           .site = stored->site,
                           .width = sizeof(uint64_t),
                           .relocation = stored->relocation,
                       });
}

/* An exported object may hold several fatbins. */
static bool note_export(struct object *object, const struct stored_address *stored,
                        struct error *error) {
    uint64_t size = MAX(stored->size, 1);
    size_t count = VECTOR_COUNT_UP_TO(&object->fatbins, address, stored->target + size - 1);
    while (count--) {
        struct fatbin *fatbin = &object->fatbins.items[count];
        if (!ranges_overlap(stored->target, size, fatbin->address, fatbin->bytes.size))
            break;
        fatbin->obstacle.present &= fatbin->obstacle.reason == FATBIN_REASON_EXPORTED;
        if (!block(object, fatbin, FATBIN_REASON_EXPORTED, "the symbol", stored->target, error))
            return false;
    }
    return true;
}

static bool note_address(void *context, const struct stored_address *stored, struct error *error) {
    struct object *object = context;
    unsigned version = stored->exported ? 0 : wrapper_version(object, stored->site);
    if (version)
        return note_wrapper(object, stored, version, error);
    if (stored->exported)
        return note_export(object, stored, error);
    struct fatbin *fatbin = object_fatbin_at(object, stored->target);
    /* A pointer into the middle cannot be loaded, and keeps seeing the old bytes. */
    return !fatbin || stored->target != fatbin->address ||
           block(object, fatbin, FATBIN_REASON_UNPROVED_REFERENCE, "a pointer", stored->site,
                 error);
}

/* In a fixed-address image any aligned word may be a pointer. */
static bool visit_plain_words(const struct object *object, struct span extent,
                              address_visitor visit, void *context, struct error *error) {
    FOR_EACH (section, &object->sections) {
        if (section->role != SECTION_DATA && section->role != SECTION_WRAPPERS)
            continue;
        for (uint64_t offset = -section->address % 8; offset + 8 <= section->bytes.size;
             offset += 8) {
            struct stored_address word = {.target = load64(section->bytes.data + offset),
                                          .site = section->address + offset};
            bool relevant = section->role == SECTION_WRAPPERS
                                ? word.target != 0
                                : range_holds(extent.start, extent.size, word.target);
            if (relevant && !visit(context, &word, error))
                return false;
        }
    }
    return true;
}

/* It may also visit addresses outside the extent. */
static bool visit_stored(const struct object *object, struct span extent, address_visitor visit,
                         void *context, struct error *error) {
    return object->format->visit_addresses(object, visit, context, error) &&
           (!object->fixed_address || !extent.size ||
            visit_plain_words(object, extent, visit, context, error));
}

static struct span extent_of(const span_list *spans) {
    const struct span *last = &spans->items[spans->count - 1];
    return (struct span){spans->items[0].start, last->start + last->size - spans->items[0].start};
}

static bool find_uses(struct object *object, const span_list *watched, bool prove, use_list *uses,
                      struct error *error) {
    struct code code;
    return !watched->count ||
           (code_open(&code, object, prove, error) &&
            object->instructions->find_uses(
                &code, &(struct use_query){watched, extent_of(watched), prove}, uses, error));
}

static int compare_references(const void *a, const void *b) {
    const struct reference *first = a;
    const struct reference *second = b;
    return first->site != second->site ? COMPARE(first->site, second->site)
                                       : COMPARE(second->relocation, first->relocation);
}

/* A slot is seen twice when it has both a relocation and the address in it. */
static void drop_repeated_references(struct fatbin *fatbin) {
    VECTOR_SORT(&fatbin->references, compare_references);
    struct reference *references = fatbin->references.items;
    size_t kept = 0;
    for (size_t i = 0; i < fatbin->references.count; i++) {
        if (kept == 0 || references[kept - 1].site != references[i].site)
            references[kept++] = references[i];
    }
    fatbin->references.count = kept;
}

static bool prove_bare_fatbins(struct object *object, struct error *error) {
    span_list watched = {0};
    FOR_EACH (fatbin, &object->fatbins) {
        if (fatbin->linkage != FATBIN_BARE || fatbin->section->role == SECTION_MEMBERS)
            continue;
        /* It could be changed before it is loaded, through a pointer to whatever holds it. */
        if (fatbin->section->writable
                ? !block(object, fatbin, FATBIN_REASON_UNPROVED_REFERENCE, "writable data",
                         fatbin->address, error)
                : !VECTOR_PUSH(&object->pool, error, &watched, (struct span){fatbin->address, 1}))
            return false;
    }
    use_list uses = {0};
    if (!find_uses(object, &watched, true, &uses, error))
        return false;
    FOR_EACH (use, &uses) {
        struct fatbin *fatbin = object_fatbin_at(object, use->target);
        if (use->kind == USE_LOAD
                ? !VECTOR_PUSH(&object->pool, error, &fatbin->references, use->reference)
                : !block(object, fatbin, FATBIN_REASON_UNPROVED_REFERENCE, "the code",
                         use->instruction, error))
            return false;
    }
    FOR_EACH (use, &uses) {
        if (use->has_jit_options &&
            !block(object, object_fatbin_at(object, use->target), FATBIN_REASON_JIT_OPTIONS,
                   "the code", use->instruction, error))
            return false;
    }
    VECTOR_RELEASE(&object->pool, &uses);
    VECTOR_RELEASE(&object->pool, &watched);
    return true;
}

bool references_find_stored(struct object *object, struct error *error) {
    bool has_wrappers = false;
    FOR_EACH (section, &object->sections)
        has_wrappers |= section->role == SECTION_WRAPPERS;
    if (!object->fatbins.count && !has_wrappers)
        return true;
    struct span extent = {0};
    FOR_EACH (fatbin, &object->fatbins) {
        extent.start = object->fatbins.items[0].address;
        extent.size = fatbin->address + 1 - extent.start;
    }
    if (!visit_stored(object, extent, note_address, object, error))
        return false;
    FOR_EACH (fatbin, &object->fatbins) {
        drop_repeated_references(fatbin);
        /* CUDA gets a wrapped fatbin through its wrapper, whatever else points at it. */
        fatbin->obstacle.present &= fatbin->linkage == FATBIN_BARE;
    }
    return true;
}

bool references_prove(struct object *object, struct error *error) {
    if (!prove_bare_fatbins(object, error))
        return false;
    FOR_EACH (fatbin, &object->fatbins) {
        drop_repeated_references(fatbin);
        if (!fatbin->references.count && !fatbin->obstacle.present)
            fatbin->obstacle = (struct obstacle){true, FATBIN_REASON_NO_REFERENCE, NULL};
    }
    return true;
}

bool references_list_fields(const struct object *object, struct pool *pool, span_list *fields,
                            struct error *error) {
    FOR_EACH (fatbin, &object->fatbins) {
        FOR_EACH (reference, &fatbin->references) {
            if (!VECTOR_PUSH(pool, error, fields, (struct span){reference->site, reference->width}))
                return false;
        }
    }
    VECTOR_SORT(fields, compare_spans);
    return true;
}

struct stray_search {
    const struct object *object;
    const span_list *watched;
    span_list known_fields;
    struct strays *found;
    /* What has been asked of the symbols, by the address's distance from its margin's end. */
    uint64_t asked[REFERENCE_MARGIN + 1];
    bool is_named[REFERENCE_MARGIN + 1];
};

/* Where the section of fatbins starts, if the span is the margin before it; else 0. */
static uint64_t margin_end(const struct object *object, const struct span *span) {
    const struct section *next = object_section_at(object, span->start + span->size);
    return next && section_is_for_fatbins(next) && next->address > span->start &&
                   next->address - span->start <= REFERENCE_MARGIN &&
                   !object_fatbin_at(object, span->start)
               ? next->address
               : 0;
}

/* Linkers let strings share their ends, but not the names of modules. */
static bool is_string_at(const struct object *object, uint64_t address) {
    const struct section *section = object_section_at(object, address);
    const char *text = bytes_string_at(object_bytes_at(object, address), 0);
    if (!section || !text || !text[0] ||
        (section->role != SECTION_DATA &&
         (section->role != SECTION_MODULE_IDS || (address > section->address && text[-1]))))
        return false;
    while ((*text >= ' ' && *text <= '~') || is_one_of(*text, WHITE_SPACE))
        text++;
    return !*text;
}

/* An address in a margin may be a biased one, unless a string or a named object is right there. */
static bool means_other_data(struct stray_search *search, const struct span *span,
                             uint64_t address) {
    const struct object *object = search->object;
    uint64_t end = margin_end(object, span);
    if (address >= end || address < span->start)
        return false;
    uint64_t distance = end - address;
    if (search->asked[distance] != address)
        search->is_named[distance] =
            is_string_at(object, address) ||
            (object->format->has_object_at && object->format->has_object_at(object, address, end));
    search->asked[distance] = address;
    return search->is_named[distance];
}

static bool note_stray(void *context, const struct stored_address *stored, struct error *error) {
    (void)error;
    struct stray_search *search = context;
    uint64_t size = MAX(stored->size, 1);
    size_t count = VECTOR_COUNT_UP_TO(search->watched, start, stored->target + size - 1);
    while (count--) {
        const struct span *span = &search->watched->items[count];
        if (span->start + span->size <= stored->target)
            break;
        search->found[count].pointer |=
            stored->exported
                ? !stored->size || stored->target + stored->size > margin_end(search->object, span)
                : !span_at(&search->known_fields, stored->site) &&
                      !means_other_data(search, span, stored->target);
    }
    return true;
}

const struct strays *references_find_strays(struct object *object, const span_list *watched,
                                            struct error *error) {
    struct stray_search search = {
        .object = object,
        .watched = watched,
        .found = POOL_NEW(&object->pool, struct strays, watched->count, error),
    };
    if (!search.found || !watched->count)
        return search.found;
    use_list uses = {0};
    if (!references_list_fields(object, &object->pool, &search.known_fields, error) ||
        !visit_stored(object, extent_of(watched), note_stray, &search, error) ||
        !find_uses(object, watched, false, &uses, error))
        return NULL;
    FOR_EACH (use, &uses) {
        const struct span *span = span_at(watched, use->target);
        if (span_at(&search.known_fields, use->reference.site) ||
            (use->kind == USE_POINTER && means_other_data(&search, span, use->target)))
            continue;
        struct strays *found = &search.found[span - watched->items];
        found->pointer |= use->kind == USE_POINTER;
        found->access |= use->kind == USE_ACCESS;
        found->guess |= use->kind == USE_GUESS;
    }
    VECTOR_RELEASE(&object->pool, &uses);
    VECTOR_RELEASE(&object->pool, &search.known_fields);
    return search.found;
}
