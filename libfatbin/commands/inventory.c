#include "commands/inventory.h"

#include "base/monitor.h"
#include "base/text.h"
#include "fatbin/nature.h"
#include "fatbin/symbol.h"

struct inventory {
    struct pool *pool;
    const struct binary *binary;
    struct pool *stock_pool;
    stock_list *stock;
};

/* Sets NULL for no text. */
static bool copy_text(struct pool *pool, struct bytes text, const char **copy,
                      struct error *error) {
    text.size = bytes_find(text, 0, bytes_of("", 1));
    while (text.size && is_one_of(text.data[text.size - 1], WHITE_SPACE))
        text.size--;
    return !text.size || (*copy = pool_copy(pool, text, error)) != NULL;
}

static const char *compression_name(const struct entry *entry) {
    uint64_t flags = entry->flags & ENTRY_COMPRESSION_MASK;
    return !flags ? "none" : flags == ENTRY_LZ4 ? "lz4" : flags == ENTRY_ZSTD ? "zstd" : "unknown";
}

/* The entries of a group share its size out. */
static uint64_t stored_size_of(const struct entry *entry) {
    double share = entry->group_size ? (double)entry->plain_size / (double)entry->group_size : 1;
    return (uint64_t)(share * (double)entry->whole.size);
}

static struct fatbin_entry *describe_entry(const struct inventory *inventory,
                                           const struct entry *entry, struct error *error) {
    struct pool *pool = inventory->pool;
    struct fatbin_entry *report = POOL_NEW(pool, struct fatbin_entry, 1, error);
    if (!report)
        return NULL;
    *report = (struct fatbin_entry){
        .kind = entry->kind == ENTRY_PTX      ? FATBIN_ENTRY_PTX
                : entry->kind == ENTRY_CUBIN  ? FATBIN_ENTRY_CUBIN
                : entry->kind == ENTRY_LTO_IR ? FATBIN_ENTRY_LTO_IR
                                              : FATBIN_ENTRY_OTHER,
        .major_version = entry->major_version,
        .minor_version = entry->minor_version,
        .stored_size = stored_size_of(entry),
        .size = entry->plain_size,
        .compression = compression_name(entry),
    };
    bool described =
        copy_text(pool, bytes_of_text(arch_name(entry->arch).text), &report->arch, error) &&
        copy_text(pool, entry->identifier, &report->identifier, error) &&
        (entry->kind != ENTRY_PTX || copy_text(pool, entry->options, &report->options, error));
    return described ? report : NULL;
}

/* A patch adds a cubin only for an architecture that the module lacks. */
static bool name_ptxas(const struct inventory *inventory, const struct stock_item *item,
                       struct error *error) {
    const struct addition *added =
        record_addition(&inventory->binary->record, item->module->id, item->entry.arch);
    if (!added || item->entry.kind != ENTRY_CUBIN || item->member)
        return true;
    item->report->added_with = pool_format(inventory->pool, error, "%u.%u.%u", added->ptxas.major,
                                           added->ptxas.minor, added->ptxas.patch);
    return item->report->added_with != NULL;
}

static struct fatbin_module *describe_fatbin(const struct inventory *inventory,
                                             const struct fatbin *fatbin, struct stock_item item,
                                             struct error *error) {
    VECTOR(const struct fatbin_entry *) entries = {0};
    struct entry_cursor rest = entries_of(fatbin->bytes);
    if (!VECTOR_RESERVE(inventory->pool, error, &entries, 1))
        return NULL;
    while (entry_take(&rest, &item.entry)) {
        item.report = describe_entry(inventory, &item.entry, error);
        if (!item.report || !name_ptxas(inventory, &item, error) ||
            !VECTOR_PUSH(inventory->pool, error, &entries, item.report) ||
            !VECTOR_PUSH(inventory->stock_pool, error, inventory->stock, item))
            return NULL;
    }
    struct fatbin_module *module = POOL_NEW(inventory->pool, struct fatbin_module, 1, error);
    if (module)
        *module = (struct fatbin_module){
            .offset = object_offset_of(&inventory->binary->object, fatbin->bytes),
            .size = fatbin->bytes.size,
            .linkage = fatbin_reported_linkage(fatbin),
            .entry_count = entries.count,
            .entries = entries.items,
        };
    return module;
}

static struct fatbin_module *describe_module(const struct inventory *inventory,
                                             const struct fatbin *fatbin, struct error *error) {
    struct stock_item item = {.module = fatbin};
    struct fatbin_module *module = describe_fatbin(inventory, fatbin, item, error);
    VECTOR(const struct fatbin_module *) members = {0};
    if (!module)
        return NULL;
    FOR_EACH (member, &fatbin->members) {
        item.member++;
        const struct fatbin_module *report = describe_fatbin(inventory, *member, item, error);
        if (!report || !VECTOR_PUSH(inventory->pool, error, &members, report))
            return NULL;
    }
    module->member_count = members.count;
    module->members = members.items;
    return module;
}

/* Its fatbin is only ours, and says nothing of how the code is stored. */
static void describe_storage(struct fatbin_entry *entry, struct loose_place place) {
    static const char *const names[] = {[COMPRESSION_ZLIB] = "zlib",
                                        [COMPRESSION_GZIP] = "gzip",
                                        [COMPRESSION_BZIP2] = "bzip2",
                                        [COMPRESSION_XZ] = "xz",
                                        [COMPRESSION_ZSTD] = "zstd"};
    entry->stored_size = place.span.size;
    entry->compression = place.compression ? names[place.compression] : entry->compression;
}

bool inventory_list(struct pool *pool, struct node *node, bool is_for_report, stock_list *stock,
                    struct error *error) {
    struct inventory inventory = {is_for_report ? session_of(node)->report_pool : pool,
                                  &gpu_file_of(node)->task->binary, pool, stock};
    VECTOR(const struct fatbin_module *) listed = {0};
    FOR_EACH (module, &gpu_file_of(node)->task->plan.modules) {
        const struct fatbin_module *report = describe_module(&inventory, module->fatbin, error);
        if (!report || !VECTOR_PUSH(inventory.pool, error, &listed, report))
            return false;
        if (node->loose_places.count && stock->count)
            describe_storage(stock->items[stock->count - 1].report,
                             node->loose_places.items[listed.count - 1]);
    }
    gpu_file_of(node)->task->listed = is_for_report ? listed.items : NULL;
    return true;
}

static bool list_kernels(struct pool *pool, const struct stock_item *item, struct error *error) {
    struct pool scratch = {0};
    symbol_list symbols = {0};
    string_list kernels = {0};
    bool listed = symbols_of_entry(&scratch, &item->entry, &symbols, error);
    FOR_EACH (symbol, &symbols) {
        const char *name = NULL;
        if (listed && symbol->kind == SYMBOL_KERNEL)
            listed = copy_text(pool, bytes_of_text(symbol->name), &name, error) &&
                     (!name || VECTOR_PUSH(pool, error, &kernels, name));
    }
    pool_free(&scratch);
    item->report->kernel_count = kernels.count;
    item->report->kernels = kernels.items;
    return listed;
}

bool inventory_take(struct gpu_file *file, struct session *session, struct error *error) {
    struct node *node = file->node;
    struct pool pool = {0};
    stock_list stock = {0};
    /* The record names a module by its id. */
    struct binary *binary = &gpu_file_of(node)->task->binary;
    bool taken = (!binary->record.additions.count || binary_prove(binary, error)) &&
                 inventory_list(&pool, node, true, &stock, error);
    FOR_EACH (item, &stock) {
        if (taken && session_has_flag(session, FATBIN_LIST_KERNELS))
            taken = monitor_continue(session->tree.monitor, error) &&
                    (list_kernels(session->report_pool, item, error) ||
                     FAIL_IN_MODULE(error, &gpu_file_of(node)->task->binary.object, item->module));
    }
    pool_free(&pool);
    return taken;
}
