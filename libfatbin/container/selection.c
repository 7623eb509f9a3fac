#include "container/selection.h"

#include "container/ptx.h"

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

/* Of two that do not run: below the GPU beats above it, then the nearer, then no suffix. */
static bool is_nearer(struct arch later, struct arch earlier, unsigned gpu) {
    if ((later.number > gpu) != (earlier.number > gpu))
        return later.number <= gpu;
    if (later.number != earlier.number)
        return (later.number > gpu) == (later.number < earlier.number);
    return !later.suffix || earlier.suffix;
}

bool select_ptx(struct bytes container, unsigned gpu, struct entry *chosen) {
    bool found = false;
    struct bytes entries = container_entries(container);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        if (entry.kind != ENTRY_PTX)
            continue;
        bool runs = runs_on(&entry, gpu);
        if (!found || (runs_on(chosen, gpu) ? runs && displaces(&entry, chosen)
                                            : runs || is_nearer(entry.arch, chosen->arch, gpu)))
            *chosen = entry;
        found = true;
    }
    return found;
}

/* From the release notes in NVIDIA's PTX ISA manual. */
static unsigned driver_for_ptx(unsigned version) {
    static const unsigned drivers[][2] = {
        {600, 384}, {601, 387}, {602, 396}, {603, 410}, {604, 418}, {605, 440}, {700, 450},
        {701, 455}, {702, 460}, {703, 465}, {704, 470}, {705, 495}, {706, 510}, {707, 515},
        {708, 520}, {800, 525}, {801, 530}, {802, 535}, {803, 545}, {804, 550}, {805, 555},
        {806, 565}, {807, 570}, {808, 575}, {900, 580}, {901, 590},
    };
    unsigned driver = 0;
    for (size_t i = 0; i < COUNT_OF(drivers) && drivers[i][0] <= version; i++)
        driver = drivers[i][1];
    return driver;
}

unsigned entry_oldest_driver(const struct entry *entry) {
    unsigned driver = 0;
    if (entry->kind == ENTRY_PTX) {
        driver = driver_for_ptx(PTX_VERSION(entry->major_version, entry->minor_version));
    } else if (entry->kind == ENTRY_CUBIN && entry->minor_version >= 8) {
        /* CUDA 12 writes ABI 8 from sm_100 on; CUDA 13 for all, with a longer compat block. */
        driver = driver_for_cuda(entry->arch.number < 100 || entry->options.size > 16 ? 13 : 12);
    }
    return entry->flags & ENTRY_ZSTD ? MAX(driver, FIRST_DRIVER_WITH_ZSTD) : driver;
}
