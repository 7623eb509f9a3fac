#include "rewrite/original.h"

#include "base/parallel.h"
#include "base/stream.h"
#include "rewrite/restore.h"

/* Whether the steps lie in the file, and add up to a size that an original could have had. It
 * exceeds its patched file only by a signature, and by padding that was cut. */
static bool steps_fit(const struct binary *binary) {
    const struct record *record = &binary->record;
    uint64_t size = 0;
    FOR_EACH (step, &record->steps) {
        struct bytes bytes;
        if (!restore_step_bytes(step, binary->object.file, &bytes) ||
            !range_fits(record->original_size, size, bytes.size))
            return false;
        size += bytes.size;
    }
    return size == record->original_size && size <= binary->object.file.size + 4 * GIB;
}

static bool has_recorded_hash(const struct binary *binary) {
    struct hasher hasher = hasher_start();
    FOR_EACH (step, &binary->record.steps) {
        struct bytes bytes;
        restore_step_bytes(step, binary->object.file, &bytes);
        hasher_add_piece(&hasher, bytes);
    }
    return digest_is(hasher_finish(&hasher), digest_bytes(&binary->record.original_digest));
}

bool original_check(const struct binary *binary, enum original_state *state, struct error *error) {
    bool sealed;
    if (!binary_is_sealed(binary, &sealed, error))
        return false;
    *state = !binary->object.record.size                        ? ORIGINAL_ITSELF
             : binary->record.pruned                            ? ORIGINAL_PRUNED
             : !steps_fit(binary) || !has_recorded_hash(binary) ? ORIGINAL_CHANGED
             : sealed                                           ? ORIGINAL_RECOVERABLE
                                                                : ORIGINAL_PATCH_CHANGED;
    return true;
}

struct restoring {
    const struct binary *binary;
    struct draft *draft;
    const struct fatbin_callbacks *monitor;
    bool has_recorded_hash;
};

static bool write_or_hash(void *context, size_t part, struct error *error) {
    struct restoring *restoring = context;
    const struct binary *binary = restoring->binary;
    if (part == 1) {
        restoring->has_recorded_hash = has_recorded_hash(binary);
        return true;
    }
    FOR_EACH (step, &binary->record.steps) {
        struct bytes bytes;
        restore_step_bytes(step, binary->object.file, &bytes);
        if (!stream_append(restoring->draft, bytes, restoring->monitor, error))
            return false;
    }
    return true;
}

static bool write_steps(struct restoring *restoring, bool *whole, struct error *error) {
    const struct binary *binary = restoring->binary;
    size_t parts = restoring->has_recorded_hash ? 1 : 2;
    struct mapping original;
    if (!parallel_for(parts, binary->object_options.threads, write_or_hash, restoring, error) ||
        !draft_map(restoring->draft, &original, error))
        return false;
    *whole = restoring->has_recorded_hash &&
             restore_gives(&binary->record, binary->object.file, original.bytes);
    file_unmap(&original);
    return true;
}

bool original_write(const struct binary *binary, struct draft *draft, bool *whole,
                    const struct fatbin_callbacks *monitor, struct error *error) {
    *whole = false;
    return !steps_fit(binary) ||
           write_steps(&(struct restoring){binary, draft, monitor, false}, whole, error);
}

bool original_write_recoverable(const struct binary *binary, struct draft *draft,
                                const struct fatbin_callbacks *monitor, struct error *error) {
    bool whole;
    return write_steps(&(struct restoring){binary, draft, monitor, true}, &whole, error) &&
           (whole || FAIL_WITH(error, FATBIN_ERROR_VERIFY, "check the disk, and run again",
                               "what was written is not the original"));
}
