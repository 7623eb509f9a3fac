#include "sidecar/matches.h"

#include "fatbin/selection.h"
#include "rewrite/apply.h"

static bool has_wrappers(const struct fatbin *fatbin) {
    return (fatbin->linkage == FATBIN_WRAPPED || fatbin->linkage == FATBIN_DEVICE_LINK) &&
           fatbin->references.count;
}

/* Of PTX text, the fatbin is only ours. */
static struct bytes original_of(const struct fatbin *fatbin) {
    struct entry_cursor entries = entries_of(fatbin->bytes);
    struct entry text;
    if (fatbin->linkage != FATBIN_TEXT || !entry_take(&entries, &text))
        return fatbin->bytes;
    return bytes_of(text.payload.data, bytes_find(text.payload, 0, bytes_of("", 1)));
}

struct bytes match_fatbin(const struct match *match) {
    return bytes_of(sidecar_fatbin(match->file->entry, match->found), match->found->size);
}

static size_t count_entries(struct bytes fatbin) {
    struct entry_cursor entries = entries_of(fatbin);
    size_t count = 0;
    for (struct entry entry; entry_take_stored(&entries, &entry);)
        count++;
    return count;
}

static bool is_sound(struct entry_file *file, const struct sidecar_module *module) {
    struct bytes bytes = bytes_of(sidecar_fatbin(file->entry, module), module->size);
    struct bytes fatbin;
    struct error ignored;
    bool sound = sidecar_fatbin_is_whole(file->entry, module) &&
                 fatbin_parse(bytes, &fatbin, &ignored) &&
                 count_entries(fatbin) >= module->cubin_count;
    file->is_damaged |= !sound;
    return sound;
}

/* Wrappers are served all or none, as the library does it. */
static bool serves_wrappers(struct matches *matches, struct entry_file *file) {
    if (!file->entry || file->entry->layout != matches->layout)
        return false;
    const struct sidecar_module *modules = sidecar_modules(file->entry);
    bool serves = true;
    for (const struct sidecar_module *each = modules;
         serves && each < modules + file->entry->module_count; each++) {
        if (!each->slot)
            continue;
        size_t count = count_up_to(matches->modules, matches->count, sizeof(struct match),
                                   offsetof(struct match, address), each->address);
        struct match *match = &matches->modules[count ? count - 1 : 0];
        serves = count && match->address == each->address &&
                 sidecar_find(file->entry, &match->original) &&
                 sidecar_hash_equal(match->original.hash, each->original) && is_sound(file, each);
        if (!serves)
            break;
        match->file = file;
        match->found = each;
    }
    for (size_t i = 0; !serves && i < matches->count; i++)
        matches->modules[i].file = NULL;
    return serves;
}

static void count_users(struct matches *matches, int change) {
    for (size_t i = 0; i < matches->count; i++) {
        if (matches->modules[i].file)
            matches->modules[i].file->users += (size_t)change;
    }
}

void matches_add(struct matches *matches, const struct fatbin *fatbin) {
    struct bytes original = original_of(fatbin);
    matches->modules[matches->count++] =
        (struct match){has_wrappers(fatbin), fatbin->address - matches->object->image_base,
                       .original = {original.data, original.size, .is_hashed = false}};
}

static void find_by_content(const struct sidecar *sidecar, struct match *match) {
    FOR_EACH (file, &sidecar->files) {
        match->found = file->entry ? sidecar_find(file->entry, &match->original) : NULL;
        if (match->found && is_sound(file, match->found)) {
            match->file = file;
            return;
        }
    }
}

void matches_find(struct matches *matches) {
    struct bytes table = matches->object->load_table;
    matches->layout = sidecar_layout(table.data, table.size);
    FOR_EACH (file, &matches->sidecar->files) {
        if (!matches->wrappers_entry && serves_wrappers(matches, file))
            matches->wrappers_entry = file->path;
    }
    for (size_t i = 0; i < matches->count; i++) {
        if (!matches->modules[i].file && !matches->modules[i].has_wrappers)
            find_by_content(matches->sidecar, &matches->modules[i]);
    }
    count_users(matches, 1);
}

static const struct sidecar_cubin *cubins_of(const struct match *match) {
    return sidecar_cubins(match->file->entry) + match->found->first_cubin;
}

bool match_ptxas(const struct match *match, struct arch arch, struct ptxas_version *version) {
    for (const struct sidecar_cubin *each = cubins_of(match);
         each < cubins_of(match) + match->found->cubin_count; each++) {
        *version = (struct ptxas_version){each->ptxas_major, each->ptxas_minor, each->ptxas_patch};
        if (each->gpu == arch.number && each->suffix == (uint8_t)arch.suffix)
            return true;
    }
    return false;
}

struct stored_cubin {
    struct sidecar_cubin note;
    struct added_entry entry;
};

/* A module's fatbin for the store, in parts. */
struct stored_module {
    struct sidecar_module row;
    const struct fatbin *fatbin;
    bytes_list parts;
    VECTOR(struct stored_cubin) cubins;
};

static int compare_cubins(const void *a, const void *b) {
    return arch_compare(((const struct stored_cubin *)a)->entry.arch,
                        ((const struct stored_cubin *)b)->entry.arch);
}

static bool is_replaced(const struct module_order *module, const struct entry *entry) {
    FOR_EACH (cubin, &module->cubins) {
        if (entry->kind == ENTRY_CUBIN && arch_compare(cubin->job->target, entry->arch) == 0)
            return true;
    }
    return order_replaces(module, entry);
}

/* The original's entries stay in their order, and our cubins are sorted behind them. */
static bool keep_entries(struct pool *pool, const struct match *match,
                         const struct module_order *module, struct stored_module *stored,
                         struct error *error) {
    struct bytes base = match->file ? match_fatbin(match) : module->fatbin->bytes;
    size_t originals = count_entries(base) - (match->file ? match->found->cubin_count : 0);
    struct entry_cursor entries = entries_of(base);
    struct entry entry;
    for (size_t i = 0; entry_take_stored(&entries, &entry); i++) {
        if (is_replaced(module, &entry))
            continue;
        if (i < originals || !match->file) {
            if (!VECTOR_PUSH(pool, error, &stored->parts, entry.whole))
                return false;
            continue;
        }
        struct stored_cubin cubin = {cubins_of(match)[i - originals], {entry.arch, {entry.whole}}};
        if (!VECTOR_PUSH(pool, error, &stored->cubins, cubin))
            return false;
    }
    return true;
}

static bool add_new_cubins(struct pool *pool, const struct module_order *module,
                           const struct spool *spool, struct stored_module *stored,
                           struct error *error) {
    FOR_EACH (each, &module->cubins) {
        const struct job *job = each->job;
        if (!order_is_first(module, each))
            continue;
        struct ptxas_version version = job->ptxas->version;
        struct stored_cubin cubin = {.note = {(uint16_t)job->target.number,
                                              (uint8_t)job->target.suffix, (uint8_t)version.major,
                                              (uint16_t)version.minor, (uint16_t)version.patch}};
        if (!patch_make_entry(pool, spool, job, &cubin.entry, error) ||
            !VECTOR_PUSH(pool, error, &stored->cubins, cubin))
            return false;
    }
    return true;
}

static bool gather(struct pool *pool, const struct match *match, const struct module_order *module,
                   const struct spool *spool, struct stored_module *stored, struct error *error) {
    /* The header's place. */
    if (!VECTOR_PUSH(pool, error, &stored->parts, (struct bytes){0}))
        return false;
    if (!keep_entries(pool, match, module, stored, error) ||
        !add_new_cubins(pool, module, spool, stored, error))
        return false;
    VECTOR_SORT(&stored->cubins, compare_cubins);
    FOR_EACH (cubin, &stored->cubins) {
        for (size_t i = 0; i < COUNT_OF(cubin->entry.parts); i++) {
            struct bytes part = cubin->entry.parts[i];
            if (part.size && !VECTOR_PUSH(pool, error, &stored->parts, part))
                return false;
        }
    }
    return true;
}

/* Gives it its header, and its row all but its place. The fatbin is put together once, to be
 * checked and hashed. */
static bool finish(struct pool *pool, struct match *match, struct stored_module *stored,
                   struct error *error) {
    uint64_t size = 0;
    uint8_t *header = POOL_NEW(pool, uint8_t, FATBIN_HEADER_SIZE, error);
    FOR_EACH (part, &stored->parts)
        size += part->size;
    if (!header || (FATBIN_HEADER_SIZE + size > FATBIN_SIZE_LIMIT &&
                    !FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "add fewer architectures",
                               "a module would pass 2 GiB")))
        return false;
    fatbin_build_header(header, size);
    stored->parts.items[0] = bytes_of(header, FATBIN_HEADER_SIZE);
    struct pool scratch = {0};
    struct buffer whole = {.pool = &scratch, .error = error};
    struct bytes fatbin = {0};
    FOR_EACH (part, &stored->parts)
        buffer_append(&whole, *part);
    bool sound = !whole.failed &&
                 (fatbin_parse(buffer_bytes(&whole), &fatbin, error) || error_blame_output(error));
    const struct sidecar_query *original = &match->original;
    stored->row = (struct sidecar_module){
        .original_size = original->size,
        .original =
            original->is_hashed ? original->hash : sidecar_hash(original->original, original->size),
        .head = sidecar_head(original->original, original->size),
        .size = fatbin.size,
        .checksum = sidecar_hash(fatbin.data, fatbin.size).low,
        .cubin_count = (uint32_t)stored->cubins.count,
    };
    pool_free(&scratch);
    return sound;
}

static int compare_modules(const void *a, const void *b) {
    const struct stored_module *first = a;
    const struct stored_module *second = b;
    return first->row.original_size != second->row.original_size
               ? COMPARE(first->row.original_size, second->row.original_size)
           : first->row.original.low != second->row.original.low
               ? COMPARE(first->row.original.low, second->row.original.low)
               : COMPARE(first->fatbin->address, second->fatbin->address);
}

typedef VECTOR(struct stored_module) stored_list;

/* Offsets count from the end of the index at first. Equal modules share one fatbin. */
static bool lay_out(struct pool *pool, const struct object *object, stored_list *modules,
                    struct buffer *rows, struct buffer *cubins, struct new_entry_file *built,
                    struct error *error) {
    uint64_t size = 0;
    bool laid_out = true;
    FOR_EACH (module, modules) {
        struct sidecar_module *row = &module->row;
        bool is_repeat = module > modules->items && module[-1].row.checksum == row->checksum &&
                         sidecar_hash_equal(module[-1].row.original, row->original);
        row->offset = is_repeat ? module[-1].row.offset : size;
        row->first_cubin = (uint32_t)(cubins->content.count / sizeof(struct sidecar_cubin));
        FOR_EACH (cubin, &module->cubins)
            buffer_append(cubins, bytes_of(&cubin->note, sizeof cubin->note));
        if (!has_wrappers(module->fatbin))
            buffer_append(rows, bytes_of(row, sizeof *row));
        for (size_t i = 0; has_wrappers(module->fatbin) && i < module->fatbin->references.count;
             i++) {
            row->slot = module->fatbin->references.items[i].site - object->image_base;
            row->address = module->fatbin->address - object->image_base;
            buffer_append(rows, bytes_of(row, sizeof *row));
            built->has_slots = true;
        }
        for (size_t i = 0; !is_repeat && i <= module->parts.count; i++)
            laid_out =
                laid_out && VECTOR_PUSH(pool, error, &built->parts,
                                        i < module->parts.count
                                            ? module->parts.items[i]
                                            : bytes_of(NULL, -row->size % SIDECAR_ALIGNMENT));
        size += is_repeat ? 0 : align_up(row->size, SIDECAR_ALIGNMENT);
    }
    return laid_out && !rows->failed && !cubins->failed;
}

bool matches_build_entry(struct pool *pool, struct matches *matches, const order_list *order,
                         const struct spool *spool, const char *source,
                         struct new_entry_file *built, struct error *error) {
    stored_list modules = {0};
    for (size_t i = 0; i < matches->count; i++) {
        struct stored_module stored = {.fatbin = order->items[i].fatbin};
        if (!gather(pool, &matches->modules[i], &order->items[i], spool, &stored, error))
            return false;
        if (!stored.cubins.count)
            continue;
        if (!finish(pool, &matches->modules[i], &stored, error) ||
            !VECTOR_PUSH(pool, error, &modules, stored))
            return false;
    }
    VECTOR_SORT(&modules, compare_modules);
    struct buffer index = {.pool = pool, .error = error};
    struct buffer cubins = index;
    buffer_append(&index,
                  bytes_of(&(struct sidecar_entry){.magic = {0}}, sizeof(struct sidecar_entry)));
    if (!VECTOR_PUSH(pool, error, &built->parts, (struct bytes){0}) ||
        !lay_out(pool, matches->object, &modules, &index, &cubins, built, error))
        return false;
    struct sidecar_entry entry = {
        .layout = built->has_slots ? matches->layout : 0,
        .module_count = (index.content.count - sizeof entry) / sizeof(struct sidecar_module),
        .cubin_count = cubins.content.count / sizeof(struct sidecar_cubin),
        .path_size = strlen(source) + 1,
    };
    buffer_append(&index, buffer_bytes(&cubins));
    /* The path is left out, so that copies of a file share one entry. */
    uint64_t content = sidecar_hash(index.content.items, index.content.count).low;
    buffer_append(&index, bytes_of(source, entry.path_size));
    buffer_pad(&index, SIDECAR_ALIGNMENT);
    if (index.failed)
        return false;
    built->parts.items[0] = buffer_bytes(&index);
    FOR_EACH (part, &built->parts)
        entry.size += part->size;
    struct sidecar_entry *header = (struct sidecar_entry *)index.content.items;
    for (uint64_t i = 0; i < entry.module_count; i++)
        ((struct sidecar_module *)(header + 1))[i].offset += index.content.count;
    memcpy(entry.magic, SIDECAR_MAGIC, sizeof entry.magic);
    *header = entry;
    header->checksum = sidecar_index_checksum(header);
    count_users(matches, -1);
    return (built->name = pool_format(pool, error, SIDECAR_ENTRY_NAME, entry.layout, content)) !=
           NULL;
}
