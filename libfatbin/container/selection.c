#include "container/selection.h"

enum {
    FIRST_DRIVER_WITH_ZSTD = 550
};

static bool runs_on(const struct entry *entry, unsigned gpu) {
    return (entry->kind == ENTRY_CUBIN && arch_sass_runs_on(entry->arch, gpu)) ||
           (entry->kind == ENTRY_PTX && arch_ptx_runs_on(entry->arch, gpu));
}

static bool displaces(const struct entry *later, const struct entry *earlier) {
    if (later->kind != earlier->kind)
        return later->kind == ENTRY_CUBIN;
    if (later->arch.number != earlier->arch.number)
        return later->arch.number > earlier->arch.number;
    if (later->kind == ENTRY_PTX)
        return true;
    return (earlier->flags & ENTRY_MERCURY) && !(later->flags & ENTRY_MERCURY);
}

bool select_entry(struct bytes container, unsigned gpu, struct entry *chosen) {
    bool found = false;
    struct bytes entries = container_entries(container);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        if (runs_on(&entry, gpu) && (!found || displaces(&entry, chosen))) {
            *chosen = entry;
            found = true;
        }
    }
    return found;
}

unsigned entry_oldest_driver(const struct entry *entry) {
    unsigned cuda_major = 0;
    if (entry->kind == ENTRY_PTX) {
        /* PTX 7 came with CUDA 11, 8 with 12, and 9 with 13. */
        cuda_major = entry->major_version >= 7 ? entry->major_version + 4 : 0;
    } else if (entry->kind == ENTRY_CUBIN && entry->minor_version >= 8) {
        /* CUDA 12 writes ABI 8 for sm_100 and later; CUDA 13 for all, with a longer compat block.
         */
        cuda_major = entry->arch.number < 100 || entry->options.size > 16 ? 13 : 12;
    }
    unsigned driver = driver_for_cuda(cuda_major);
    return entry->flags & ENTRY_ZSTD ? MAX(driver, FIRST_DRIVER_WITH_ZSTD) : driver;
}
