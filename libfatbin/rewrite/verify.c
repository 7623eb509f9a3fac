#include "rewrite/verify.h"

#include "fatbin/selection.h"
#include "object/placement.h"
#include "object/references.h"
#include "rewrite/restore.h"

#include <inttypes.h>

#define FAIL_CHECK(error, ...) FAIL(error, FATBIN_ERROR_VERIFY, __VA_ARGS__)

static bool take_expected(struct bytes *rest, struct bytes expected) {
    bool same = bytes_start_with(*rest, expected);
    *rest = bytes_from(*rest, expected.size);
    return same;
}

static bool holds_exactly(struct bytes fatbin, const bytes_list *parts) {
    struct bytes rest = fatbin_entries(fatbin);
    bool same = true;
    FOR_EACH (part, parts)
        same = same && take_expected(&rest, *part);
    return same && !rest.size;
}

static bool check_fatbins(const struct binary *output, const struct binary *base,
                          const struct rewrite *rewrite, struct error *error) {
    if (output->object.fatbins.count != base->object.fatbins.count)
        return FAIL_CHECK(error, "it has %zu fatbins, not %zu", output->object.fatbins.count,
                          base->object.fatbins.count);
    FOR_EACH (old, &base->object.fatbins) {
        const struct fatbin *now = binary_fatbin(output, old->id);

        if (!now || now->linkage != old->linkage ||
            now->references.count != old->references.count ||
            !holds_exactly(now->bytes, placement_entries(&base->object, rewrite, old)))
            return FAIL_CHECK(error, "the fatbin from address %#" PRIx64 " is wrong", old->address);
    }
    return true;
}

static bool check_serves(const struct fatbin *fatbin, unsigned gpu, struct error *error) {
    struct entry entry;
    return (fatbin && select_cubin(fatbin->bytes, gpu, &entry)) ||
           FAIL_CHECK(error, "a module has no SASS for sm_%u", gpu);
}

/* Each module serves the GPUs that it was to gain, and those that it served before. */
static bool check_service(const struct binary *output, const order_list *order,
                          struct error *error) {
    FOR_EACH (module, order) {
        const struct fatbin *fatbin = binary_fatbin(output, module->fatbin->id);
        FOR_EACH (cubin, &module->cubins) {
            if (!check_serves(fatbin, cubin->gpu, error))
                return false;
        }
        struct entry_cursor entries = entries_of(module->fatbin->bytes);
        for (struct entry old; entry_take(&entries, &old);) {
            struct entry picked;
            if (select_cubin(module->fatbin->bytes, old.arch.number, &picked) &&
                !check_serves(fatbin, old.arch.number, error))
                return false;
        }
    }
    return true;
}

/* `start` is where the old bytes lie, in the terms of the fields. */
static bool is_same_but_for(const span_list *fields, uint64_t start, struct bytes old,
                            struct bytes now) {
    if (now.size < old.size)
        return false;
    uint64_t compared = 0;
    FOR_EACH (field, fields) {
        if (!range_holds(start, old.size, field->start))
            continue;
        uint64_t offset = field->start - start;
        if (offset > compared &&
            memcmp(old.data + compared, now.data + compared, offset - compared) != 0)
            return false;
        compared = offset + field->size;
    }
    return bytes_start_with(bytes_from(now, compared), bytes_from(old, compared));
}

/* The content of data is checked apart; here the code and wrappers must also keep their place. */
static bool check_addresses(struct binary *output, const struct object *base, struct error *error) {
    span_list fields = {0};
    if (!references_list_fields(base, &output->pool, &fields, error))
        return false;
    FOR_EACH (section, &base->sections) {
        struct bytes now = object_bytes_at(&output->object, section->address);
        bool edited = section->role == SECTION_CODE || section->role == SECTION_WRAPPERS;
        /* A format may move a section that only its headers locate, such as .interp. */
        if (edited ? !is_same_but_for(&fields, section->address, section->bytes, now)
                   : section->writable && section != base->reclaimed &&
                         now.size != section->bytes.size)
            return FAIL_CHECK(error, "the section at address %#" PRIx64 " changed",
                              section->address);
    }
    return true;
}

static bool check_restore(const struct binary *output, struct bytes original, struct error *error) {
    bool same;
    if (!binary_is_sealed(output, &same, error))
        return false;
    return (same && restore_gives(&output->record, output->object.file, original)) ||
           FAIL_CHECK(error, "it does not restore to the original");
}

/* What a link's members give a GPU counts only where the link has no cubin for it. */
static bool needs_members(const struct fatbin *member, unsigned gpu) {
    FOR_EACH (link, &member->links) {
        struct entry pick;
        if (!select_entry((*link)->bytes, gpu, &pick))
            return true;
    }
    return false;
}

static bool check_picks(const struct binary *output, const struct object *before,
                        const arch_list *gpus, struct error *error) {
    FOR_EACH (old, &before->fatbins) {
        const struct fatbin *now = binary_fatbin(output, old->id);
        FOR_EACH (gpu, gpus) {
            struct entry expected;
            struct entry pick;
            bool is_needed = old->is_module || needs_members(old, gpu->number);
            if (!is_needed || !select_entry(old->bytes, gpu->number, &expected))
                continue;
            if (!now || !select_entry(now->bytes, gpu->number, &pick) ||
                !bytes_equal(pick.whole, expected.whole))
                return FAIL_CHECK(error, "a module lost its code for %s", arch_name(*gpu).text);
        }
    }
    return true;
}

static bool check_overwrites(const struct object *output, const struct rewrite *rewrite,
                             struct error *error) {
    FOR_EACH (overwrite, &rewrite->overwrites) {
        struct bytes room;
        struct bytes fatbin;
        if (!bytes_slice(object_bytes_at(output, overwrite->address), 0, overwrite->old.size,
                         &room) ||
            !fatbin_parse(room, &fatbin, error) || !holds_exactly(fatbin, &overwrite->entries) ||
            !bytes_are_zero(bytes_from(room, fatbin.size)))
            return FAIL_CHECK(error, "the fatbin at address %#" PRIx64 " is wrong",
                              overwrite->address);
    }
    return true;
}

static bool has_section_of(const struct object *object, struct bytes content) {
    FOR_EACH (section, &object->sections) {
        if (bytes_equal(section->bytes, content))
            return true;
    }
    return false;
}

/* With no original to compare with, data must be as it was but for the layout's edits. */
static bool check_data(struct binary *output, const struct rebuild *rebuild, struct error *error) {
    const struct object *base = &rebuild->base->object;
    const struct layout *layout = &rebuild->layout;
    span_list edits = {0};
    FOR_EACH (edit, &layout->edits) {
        if (!VECTOR_PUSH(&output->pool, error, &edits,
                         (struct span){edit->offset, edit->bytes.size}))
            return false;
    }
    FOR_EACH (section, &base->sections) {
        struct bytes old = section->bytes;
        if (section->role == SECTION_CODE || section->role == SECTION_RECORD ||
            section->is_resizable || section == rebuild->rewrite.compacted)
            continue;
        if (section == base->reclaimed)
            old.size -= object_reclaimed_bytes(base).size;
        if (!is_same_but_for(&edits, object_offset_of(base, old), old,
                             object_bytes_at(&output->object, section->address)) &&
            (section->writable || !has_section_of(&output->object, old)))
            return FAIL_CHECK(error, "the data at address %#" PRIx64 " changed", section->address);
    }
    return true;
}

static bool prove_and_check(struct binary *output, const struct rebuild *rebuild,
                            struct error *error) {
    return binary_prove(output, error) &&
           (!output->object.obstacle.present ||
            FAIL_CHECK(error, "its headers are not understood")) &&
           check_fatbins(output, rebuild->base, &rebuild->rewrite, error) &&
           check_addresses(output, &rebuild->base->object, error);
}

bool verify_patched(const struct rebuild *rebuild, struct bytes bytes, const order_list *order,
                    struct error *error) {
    struct binary output;
    bool sound = binary_read(&output, bytes, &rebuild->options, error) &&
                 check_restore(&output, rebuild->base->object.file, error);
    /* The proof needs as much memory as the steps hold. */
    VECTOR_RELEASE(&output.pool, &output.record.steps);
    sound =
        sound && prove_and_check(&output, rebuild, error) && check_service(&output, order, error);
    binary_close(&output);
    return sound || error_blame_output(error);
}

bool verify_pruned(const struct rebuild *rebuild, struct bytes bytes, const arch_list *gpus,
                   struct error *error) {
    const struct object *base = &rebuild->base->object;
    struct binary output;
    bool sound = binary_read(&output, bytes, &rebuild->options, error) &&
                 prove_and_check(&output, rebuild, error) &&
                 check_picks(&output, &rebuild->binary->object, gpus, error) &&
                 check_overwrites(&output.object, &rebuild->rewrite, error) &&
                 (!base->has_references || check_data(&output, rebuild, error));
    binary_close(&output);
    return sound || error_blame_output(error);
}
