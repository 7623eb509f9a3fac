#include "patch/verify.h"

#include "container/selection.h"
#include "host/references.h"
#include "patch/restore.h"

#include <inttypes.h>

#define FAIL_CHECK(error, ...) FAIL(error, FATBIN_ERROR_VERIFY, __VA_ARGS__)

static bool take_expected(struct bytes *rest, struct bytes expected) {
    bool same = bytes_start_with(*rest, expected);
    *rest = bytes_from(*rest, expected.size);
    return same;
}

static bool check_containers(const struct binary *output, const struct binary *base,
                             const struct rewrite *rewrite, struct error *error) {
    if (output->host.containers.count != base->host.containers.count)
        return FAIL_CHECK(error, "it has %zu fatbins, not %zu", output->host.containers.count,
                          base->host.containers.count);
    FOR_EACH (old, &base->host.containers) {
        const struct container *now = binary_container(output, old->id);
        bool same =
            now && now->linkage == old->linkage && now->references.count == old->references.count;
        struct bytes rest = same ? container_entries(now->bytes) : bytes_of_text("");
        same = same && take_expected(&rest, container_entries(old->bytes));
        FOR_EACH (part, &rewrite->additions[old - base->host.containers.items])
            same = same && take_expected(&rest, *part);
        if (!same || rest.size)
            return FAIL_CHECK(error, "the fatbin from address %#" PRIx64 " is wrong", old->address);
    }
    return true;
}

static bool check_service(const struct binary *output, const struct plan *plan,
                          struct error *error) {
    FOR_EACH (module, &plan->modules) {
        const struct container *container = binary_container(output, module->container->id);
        for (size_t i = 0; i < plan->targets->count; i++) {
            struct entry entry;
            if (module->verdicts[i].told.outcome != FATBIN_CANNOT &&
                (!container ||
                 !select_entry(container->bytes, plan->targets->items[i].number, &entry) ||
                 entry.kind != ENTRY_CUBIN))
                return FAIL_CHECK(error, "a module has no SASS for %s",
                                  arch_name(plan->targets->items[i]).text);
        }
    }
    return true;
}

static bool is_same_but_for(const span_list *fields, const struct section *old, struct bytes now) {
    if (now.size < old->bytes.size)
        return false;
    uint64_t compared = 0;
    FOR_EACH (field, fields) {
        if (!range_holds(old->address, old->bytes.size, field->start))
            continue;
        uint64_t offset = field->start - old->address;
        if (offset > compared &&
            memcmp(old->bytes.data + compared, now.data + compared, offset - compared) != 0)
            return false;
        compared = offset + field->size;
    }
    return bytes_start_with(bytes_from(now, compared), bytes_from(old->bytes, compared));
}

/* Data is covered by the restore check; here the code and wrappers must also keep their place. */
static bool check_addresses(struct binary *output, const struct host *base, struct error *error) {
    span_list fields = {0};
    if (!references_list_fields(base, &output->pool, &fields, error))
        return false;
    FOR_EACH (section, &base->sections) {
        struct bytes now = host_bytes_at(&output->host, section->address);
        bool edited = section->role == SECTION_CODE || section->role == SECTION_WRAPPERS;
        /* A format may move a section that only its headers locate, such as .interp. */
        if (edited ? !is_same_but_for(&fields, section, now)
                   : section->writable && now.size != section->bytes.size)
            return FAIL_CHECK(error, "the section at address %#" PRIx64 " changed",
                              section->address);
    }
    return true;
}

static bool check_restore(const struct binary *output, struct bytes original, struct error *error) {
    bool same;
    if (!binary_is_sealed(output, &same, error))
        return false;
    FOR_EACH (step, &output->record.steps) {
        struct bytes restored;
        struct bytes expected;
        same = same && restore_step_bytes(step, output->host.file, &restored) &&
               bytes_slice(original, 0, restored.size, &expected) &&
               (restored.data ? bytes_equal(restored, expected) : bytes_are_zero(expected));
        original = bytes_from(original, step->bytes.size);
    }
    return (same && original.size == 0) || FAIL_CHECK(error, "it does not restore to the original");
}

bool verify_output(struct bytes bytes, const struct binary_options *options,
                   const struct binary *base, const struct rewrite *rewrite,
                   const struct plan *plan, struct error *error) {
    struct binary output;
    bool sound =
        binary_open(&output, bytes, options, error) &&
        (!output.host.obstacle.present || FAIL_CHECK(error, "its headers are not understood")) &&
        check_containers(&output, base, rewrite, error) && check_service(&output, plan, error) &&
        check_addresses(&output, &base->host, error) &&
        check_restore(&output, base->host.file, error);
    binary_close(&output);
    return sound || error_blame_output(error);
}
