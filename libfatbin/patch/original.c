#include "patch/original.h"

#include "patch/restore.h"

static bool has_recorded_hash(const struct binary *binary) {
    static const uint8_t zeros[64 * KIB];
    const struct record *record = &binary->record;
    struct hasher hasher = hasher_start();
    uint64_t size = 0;
    /* An original is larger than its patched file only by padding and a signature. */
    if (record->original_size > binary->host.file.size + 4 * GIB)
        return false;
    FOR_EACH (step, &record->steps) {
        struct bytes bytes;
        if (!restore_step_bytes(step, binary->host.file, &bytes) ||
            !range_fits(record->original_size, size, bytes.size))
            return false;
        size += bytes.size;
        if (bytes.data)
            hasher_add(&hasher, bytes);
        for (uint64_t left = bytes.data ? 0 : bytes.size; left; left -= MIN(left, sizeof zeros))
            hasher_add(&hasher, bytes_of(zeros, MIN(left, sizeof zeros)));
    }
    return size == record->original_size &&
           digest_is(hasher_finish(&hasher), digest_bytes(&record->original_digest));
}

bool original_check(const struct binary *binary, enum original_state *state, struct error *error) {
    bool sealed;
    *state = ORIGINAL_ITSELF;
    if (!binary->host.record.size)
        return true;
    if (!binary_is_sealed(binary, &sealed, error))
        return false;
    *state = !has_recorded_hash(binary) ? ORIGINAL_CHANGED
             : sealed                   ? ORIGINAL_RECOVERABLE
                                        : ORIGINAL_PATCH_CHANGED;
    return true;
}
