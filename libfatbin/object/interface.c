#include "object/interface.h"

#include "base/text.h"
#include "object/format.h"
#include "object/placement.h"
#include "object/reclaim.h"

/* The more particular first. */
static const struct object_format *const formats[] = {&elf_relocatable_format, &elf_format,
                                                      &pe_format, &coff_format, &standalone_format};

static const struct object_format *format_of(struct bytes bytes, bool is_whole) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const struct object_format *format = formats[i];
        if ((format->magic ? bytes_start_with(bytes, bytes_of_text(format->magic))
                           : format->bids(bytes)) &&
            (!is_whole || !format->recognises || format->recognises(bytes)))
            return format;
    }
    return NULL;
}

bool object_may_recognise(struct bytes prefix) {
    return format_of(prefix, false) != NULL;
}

bool object_recognises(struct bytes file) {
    return format_of(file, true) != NULL;
}

const char *object_format_name(const struct object *object) {
    return object->format->name;
}

static int compare_sections(const void *a, const void *b) {
    return COMPARE(((const struct section *)a)->address, ((const struct section *)b)->address);
}

bool object_open(struct object *object, struct bytes file, const struct object_options *options,
                 struct error *error) {
    *object = (struct object){.file = file, .options = options};
    if (!object_recognises(file))
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "check the path",
                         "not a library, an executable, a fatbin or a package");
    object->format = format_of(file, true);
    if (!object->format->open(object, error))
        return false;

    VECTOR_SORT(&object->sections, compare_sections);
    uint64_t previous_end = 0;
    FOR_EACH (section, &object->sections) {
        if (section->address < previous_end)
            return FAIL_DAMAGED(error, "section %zu overlaps another", section->index);
        previous_end = section->address + section->bytes.size;
        if (section->role == SECTION_RECORD)
            object->record = section->bytes;
    }
    return true;
}

void object_close(struct object *object) {
    if (object->format && object->format->close)
        object->format->close(object);
    pool_free(&object->pool);
    *object = (struct object){0};
}

/* What stands in the way of one plan for growing. */
struct growth {
    const char *refusal;
    VECTOR(struct fatbin *) out_of_reach;
    bool strands_reclaimed; /* A fatbin could not leave the section that is to go. */
};

/* Code reaches only so far. Bare fatbins are placed first, and each is assumed to double at most;
 * laying out checks the real distance. */
static bool try_growth(struct object *object, struct growth *growth, struct error *error) {
    *growth = (struct growth){0};
    if (!object->format->plan_growth(object, &growth->refusal, error))
        return false;
    uint64_t address = object->growth_address;
    FOR_EACH (fatbin, &object->fatbins) {
        bool stays = fatbin->obstacle.present;
        if (!growth->refusal && !stays && fatbin->linkage == FATBIN_BARE) {
            uint64_t place = placement_address(object, fatbin, address);
            stays = !placement_is_in_reach(object, fatbin, place);
            address = stays ? address : place + 2 * fatbin->bytes.size;
            if (stays && !VECTOR_PUSH(&object->pool, error, &growth->out_of_reach, fatbin))
                return false;
        }
        growth->strands_reclaimed |= stays && fatbin->section == object->reclaimed;
    }
    return true;
}

bool object_plan_growth(struct object *object, bool will_lay_out, struct error *error) {
    struct growth growth;
    if (object->obstacle.present || !object->format->plan_growth)
        return true;
    if (!will_lay_out) {
        if (!try_growth(object, &growth, error))
            return false;
        if (!growth.refusal && !growth.out_of_reach.count)
            return true;
    }
    if (!reclaim_find(object, error) || !try_growth(object, &growth, error))
        return false;
    if (object->reclaimed && (growth.refusal || growth.strands_reclaimed)) {
        object->reclaimed = NULL;
        if (!try_growth(object, &growth, error))
            return false;
    }
    FOR_EACH (fatbin, &growth.out_of_reach)
        (*fatbin)->obstacle = (struct obstacle){true, FATBIN_REASON_OUT_OF_REACH, NULL};
    return !growth.refusal || object_refuse(object, growth.refusal);
}

bool object_lay_out(const struct object *object, const struct rewrite *rewrite,
                    struct layout *layout) {
    if (object->obstacle.present)
        return FAIL(layout->error, FATBIN_ERROR_UNSUPPORTED, "cannot be changed: %s",
                    object->obstacle.detail ? object->obstacle.detail : "it is signed");
    FOR_EACH (overwrite, &rewrite->overwrites)
        placement_overwrite(object, overwrite, layout);
    return object->format->lay_out(object, rewrite, layout) && layout_finish(layout);
}

uint32_t object_checksum(const struct object *object, struct bytes file) {
    return object->format->checksum(object, file);
}

enum {
    NAME_LIMIT = 255
};

bool object_read_needs(const struct object *object, struct pool *pool, struct needs *needs,
                       struct error *error) {
    *needs = (struct needs){0};
    if (!object->image || !object->format->read_needs)
        return true;
    if (!object->format->read_needs(object, pool, needs, error))
        return false;
    FOR_EACH (name, &needs->libraries) {
        if (!(*name = pool_format(pool, error, "%.*s", NAME_LIMIT, *name)))
            return false;
    }
    return !needs->search_path ||
           (needs->search_path = pool_copy(pool, bytes_of_text(needs->search_path), error));
}

static bool note_linker(void *context, const struct function_name *name, struct error *error) {
    (void)error;
    *(bool *)context |= name->is_slot && text_starts_with(name->name, "cuLinkAdd");
    return true;
}

/* Damage to these tables is told by whatever needs them. */
bool object_find_ways_to_cuda(const struct object *object, bool with_imports,
                              struct ways_to_cuda *ways, struct error *error) {
    struct pool pool = {0};
    struct needs needs;
    *ways = (struct ways_to_cuda){0};
    bool found = object_read_needs(object, &pool, &needs, error);
    for (size_t i = 0; found && i < needs.libraries.count; i++) {
        const char *name = needs.libraries.items[i];
        ways->is_for_musl |= strcmp(name, "libc.so") == 0 || text_starts_with(name, "libc.musl-");
    }
    pool_free(&pool);
    if (found && with_imports && object->image && object->format->visit_names)
        found = object->format->visit_names(object, note_linker, &ways->feeds_linker, error);
    return found || error_is_the_inputs(error);
}
