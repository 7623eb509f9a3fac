#include "base/stream.h"

#include "base/monitor.h"

#define SLICE_SIZE (16 * MIB)

bool stream_append(struct draft *draft, struct bytes bytes, const struct fatbin_callbacks *monitor,
                   struct error *error) {
    while (bytes.data && bytes.size > SLICE_SIZE) {
        if (!monitor_continue(monitor, error) ||
            !draft_append(draft, bytes_of(bytes.data, SLICE_SIZE), error))
            return false;
        bytes = bytes_from(bytes, SLICE_SIZE);
    }
    return monitor_continue(monitor, error) && draft_append(draft, bytes, error);
}
