#include "inspect/inventory.h"

#include "base/text.h"

struct inventory {
    struct pool *pool;
    const struct binary *binary;
};

/* Sets NULL for no text. */
static bool copy_text(struct pool *pool, struct bytes text, const char **copy,
                      struct error *error) {
    text.size = bytes_find(text, 0, bytes_of("", 1));
    while (text.size && is_one_of(text.data[text.size - 1], WHITE_SPACE))
        text.size--;
    return !text.size || (*copy = pool_copy(pool, text, error)) != NULL;
}

static const char *compression_of(const struct entry *entry) {
    uint64_t flags = entry->flags & ENTRY_COMPRESSION_MASK;
    return !flags ? "none" : flags == ENTRY_LZ4 ? "lz4" : flags == ENTRY_ZSTD ? "zstd" : "unknown";
}

static struct fatbin_entry *describe_entry(const struct inventory *inventory,
                                           const struct entry *entry, struct error *error) {
    struct pool *pool = inventory->pool;
    struct fatbin_entry *told = POOL_NEW(pool, struct fatbin_entry, 1, error);
    if (!told)
        return NULL;
    *told = (struct fatbin_entry){
        .kind = entry->kind == ENTRY_PTX      ? FATBIN_ENTRY_PTX
                : entry->kind == ENTRY_CUBIN  ? FATBIN_ENTRY_CUBIN
                : entry->kind == ENTRY_LTO_IR ? FATBIN_ENTRY_LTO_IR
                                              : FATBIN_ENTRY_OTHER,
        .major_version = entry->major_version,
        .minor_version = entry->minor_version,
        .stored_size = entry->whole.size,
        .size = entry->plain_size,
        .compression = compression_of(entry),
    };
    bool described =
        copy_text(pool, bytes_of_text(arch_name(entry->arch).text), &told->arch, error) &&
        copy_text(pool, entry->identifier, &told->identifier, error) &&
        (entry->kind != ENTRY_PTX || copy_text(pool, entry->options, &told->options, error));
    return described ? told : NULL;
}

static struct fatbin_module *describe_container(const struct inventory *inventory,
                                                const struct container *container,
                                                struct error *error) {
    VECTOR(const struct fatbin_entry *) entries = {0};
    struct bytes rest = container_entries(container->bytes);
    struct entry entry;
    while (entry_take(&rest, &entry)) {
        const struct fatbin_entry *told = describe_entry(inventory, &entry, error);
        if (!told || !VECTOR_PUSH(inventory->pool, error, &entries, told))
            return NULL;
    }
    struct fatbin_module *module = POOL_NEW(inventory->pool, struct fatbin_module, 1, error);
    if (module)
        *module = (struct fatbin_module){
            .offset = host_offset_of(&inventory->binary->host, container->bytes),
            .size = container->bytes.size,
            .linkage = container->linkage,
            .entry_count = entries.count,
            .entries = entries.items,
        };
    return module;
}

bool inventory_take(struct unit *unit, struct input *input, struct run *run, struct error *error) {
    (void)input;
    struct inventory inventory = {run->report_pool, &unit->subject->binary};
    VECTOR(const struct fatbin_module *) listed = {0};
    FOR_EACH (module, &unit->subject->plan.modules) {
        const struct fatbin_module *told = describe_container(&inventory, module->container, error);
        if (!told || !VECTOR_PUSH(inventory.pool, error, &listed, told))
            return false;
    }
    unit->listed = listed.items;
    return true;
}
