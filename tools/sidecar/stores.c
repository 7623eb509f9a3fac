#include "stores.h"

#include "log.h"
#include "sidecar/format.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLED_MODULES = 64,
    LAYOUT_DIGITS = 16,
};

struct listed {
    struct listed *next;
    char layout[LAYOUT_DIGITS];
    _Atomic(const struct sidecar_entry *) entry; /* NULL until it is needed. */
    char path[];
};

static _Atomic(struct listed *) newest;
static const struct sidecar_entry unusable;

static void take_name(const char *directory, const char *name) {
    size_t size = strlen(directory) + strlen(name) + 2;
    struct listed *listed = sidecar_is_entry_name(name) ? calloc(1, sizeof *listed + size) : NULL;
    if (!listed)
        return;
    memcpy(listed->layout, name, LAYOUT_DIGITS);
    snprintf(listed->path, size, "%s/%s", directory, name);
    listed->next = newest;
    while (!atomic_compare_exchange_weak(&newest, &listed->next, listed))
        continue;
}

/* Python and the loader may each bring a copy of one store's library. */
void stores_add(const char *directory) {
    size_t length = strlen(directory);
    for (const struct listed *listed = newest; listed; listed = listed->next) {
        if (strncmp(listed->path, directory, length) == 0 &&
            strrchr(listed->path, '/') == listed->path + length)
            return;
    }
    log_line("using the store %s", directory);
    platform_list(directory, take_name);
}

/* One that is unusable has no modules. */
static const struct sidecar_entry *entry_of(struct listed *listed) {
    const struct sidecar_entry *earlier = listed->entry;
    if (earlier)
        return earlier;
    size_t size = 0;
    const void *data = platform_map(listed->path, &size);
    const struct sidecar_entry *entry = data ? sidecar_entry_check(data, size) : NULL;
    bool is_first =
        atomic_compare_exchange_strong(&listed->entry, &earlier, entry ? entry : &unusable);
    if (data && !(entry && is_first))
        platform_unmap(data, size);
    if (!entry)
        log_line("%s is missing, damaged or of another version, and is not used", listed->path);
    return listed->entry;
}

static bool is_in_place(const struct loaded *loaded, const struct sidecar_module *module) {
    uint32_t magic;
    const char *target;
    if (module->slot < sizeof target ||
        !loaded_holds(loaded, module->slot - sizeof target, 2 * sizeof target) ||
        !loaded_holds(loaded, module->address, module->original_size))
        return false;
    memcpy(&magic, loaded->base + module->slot - sizeof target, sizeof magic);
    memcpy((void *)&target, loaded->base + module->slot, sizeof target);
    return magic == SIDECAR_WRAPPER_MAGIC &&
           (target == loaded->base + module->address || stores_hold(target));
}

/* Touches few of the file's pages. Gives the size of the modules that have wrappers. */
static bool looks_alike(const struct loaded *loaded, const struct sidecar_entry *entry,
                        uint64_t *size) {
    const struct sidecar_module *modules = sidecar_modules(entry);
    for (uint64_t i = 0; i < entry->module_count; i++) {
        const struct sidecar_module *module = &modules[i];
        bool is_sampled = i % (entry->module_count / SAMPLED_MODULES + 1) == 0;
        if (module->slot && (!is_in_place(loaded, module) ||
                             (is_sampled && sidecar_head(loaded->base + module->address,
                                                         module->original_size) != module->head)))
            return false;
        *size += module->slot ? module->original_size : 0;
    }
    return true;
}

static bool is_alike(const struct loaded *loaded, const struct sidecar_entry *entry) {
    for (uint64_t i = 0; i < entry->module_count; i++) {
        const struct sidecar_module *module = &sidecar_modules(entry)[i];
        if (module->slot && !(sidecar_hash_equal(sidecar_hash(loaded->base + module->address,
                                                              module->original_size),
                                                 module->original) &&
                              sidecar_fatbin_is_whole(entry, module)))
            return false;
    }
    return true;
}

/* False if no stamp can speak for the file. */
static bool name_stamp(const struct loaded *loaded, const struct listed *listed,
                       char stamp[PATH_SIZE]) {
    const struct sidecar_module *wrapped = sidecar_modules(listed->entry);
    while (!wrapped->slot)
        wrapped++;
    struct identity file;
    return platform_identify(loaded->base + wrapped->address, &file) &&
           snprintf(stamp, PATH_SIZE, SIDECAR_STAMP_NAME, listed->path, file.size, file.inode,
                    file.changed_ns) < PATH_SIZE;
}

/* docs/internals/sidecar.md says why this is enough. */
static bool was_made_from(const struct loaded *loaded, const struct listed *listed) {
    uint64_t size = 0;
    char stamp[PATH_SIZE];
    if (!looks_alike(loaded, listed->entry, &size))
        return false;
    if (size <= SIDECAR_ALWAYS_COMPARED_SIZE)
        return is_alike(loaded, listed->entry);
    bool has_identity = name_stamp(loaded, listed, stamp);
    if (has_identity && platform_exists(stamp))
        return true;
    log_line("%s has no stamp, so its modules are compared in full", loaded->path);
    if (!is_alike(loaded, listed->entry))
        return false;
    /* If the file has changed meanwhile, no file will ever fit this stamp. */
    if (has_identity)
        platform_create(stamp);
    return true;
}

void stores_serve(const struct loaded *loaded) {
    uint64_t layout = sidecar_layout(loaded->table, loaded->table_size);
    char digits[LAYOUT_DIGITS + 1];
    snprintf(digits, sizeof digits, "%016" PRIx64, layout);
    for (struct listed *listed = newest; listed; listed = listed->next) {
        if (memcmp(listed->layout, digits, LAYOUT_DIGITS) != 0 ||
            entry_of(listed)->layout != layout)
            continue;
        if (!was_made_from(loaded, listed)) {
            log_line("passed on %s: it differs from what %s was made from", loaded->path,
                     listed->path);
            continue;
        }
        const struct sidecar_entry *entry = listed->entry;
        uint64_t count = 0;
        for (const struct sidecar_module *module = sidecar_modules(entry);
             module < sidecar_modules(entry) + entry->module_count; module++)
            count += module->slot &&
                     loaded_write(loaded, module->slot, (uintptr_t)sidecar_fatbin(entry, module));
        log_line("swapped %" PRIu64 " wrapped modules of %s", count, loaded->path);
        return;
    }
}

const void *stores_find(const void *original, size_t size) {
    struct sidecar_query query = {original, size, .is_hashed = false};
    for (struct listed *listed = newest; listed; listed = listed->next) {
        const struct sidecar_entry *entry = entry_of(listed);
        const struct sidecar_module *module = sidecar_find(entry, &query);
        if (module && sidecar_fatbin_is_whole(entry, module))
            return sidecar_fatbin(entry, module);
    }
    return NULL;
}

bool stores_hold(const void *address) {
    for (const struct listed *listed = newest; listed; listed = listed->next) {
        const struct sidecar_entry *entry = listed->entry;
        if (entry && (uintptr_t)address - (uintptr_t)entry < entry->size)
            return true;
    }
    return false;
}
