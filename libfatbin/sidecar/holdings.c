#include "sidecar/holdings.h"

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

struct bytes holding_fatbin(const struct holding *holding) {
    return bytes_of(sidecar_fatbin(holding->file->entry, holding->found), holding->found->size);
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
static bool serves_wrappers(struct holdings *holdings, struct entry_file *file) {
    if (!file->entry || file->entry->layout != holdings->layout)
        return false;
    const struct sidecar_module *modules = sidecar_modules(file->entry);
    bool serves = true;
    for (const struct sidecar_module *each = modules;
         serves && each < modules + file->entry->module_count; each++) {
        if (!each->slot)
            continue;
        size_t count = count_up_to(holdings->modules, holdings->count, sizeof(struct holding),
                                   offsetof(struct holding, address), each->address);
        struct holding *holding = &holdings->modules[count ? count - 1 : 0];
        serves = count && holding->address == each->address &&
                 sidecar_find(file->entry, &holding->original) &&
                 sidecar_hash_equal(holding->original.hash, each->original) && is_sound(file, each);
        if (serves)
            *holding = (struct holding){holding->address, holding->original, file, each};
    }
    for (size_t i = 0; !serves && i < holdings->count; i++)
        holdings->modules[i].file = NULL;
    return serves;
}

static void count_users(struct holdings *holdings, int change) {
    for (size_t i = 0; i < holdings->count; i++) {
        if (holdings->modules[i].file)
            holdings->modules[i].file->users += (size_t)change;
    }
}

bool holdings_find(struct pool *pool, struct holdings *holdings, const struct plan *plan,
                   struct error *error) {
    struct bytes table = holdings->object->load_table;
    holdings->layout = sidecar_layout(table.data, table.size);
    if (!(holdings->modules = POOL_NEW(pool, struct holding, plan->modules.count + 1, error)))
        return false;
    FOR_EACH (module, &plan->modules) {
        struct bytes original = original_of(module->fatbin);
        holdings->modules[holdings->count++] =
            (struct holding){module->fatbin->address - holdings->object->image_base,
                             .original = {original.data, original.size, .is_hashed = false}};
    }
    FOR_EACH (file, &holdings->sidecar->files) {
        if (!holdings->wrappers_entry && serves_wrappers(holdings, file))
            holdings->wrappers_entry = file->path;
    }
    for (size_t i = 0; i < holdings->count; i++) {
        struct holding *holding = &holdings->modules[i];
        FOR_EACH (file, &holdings->sidecar->files) {
            if (holding->file || has_wrappers(plan->modules.items[i].fatbin))
                break;
            holding->found = file->entry ? sidecar_find(file->entry, &holding->original) : NULL;
            holding->file = holding->found && is_sound(file, holding->found) ? file : NULL;
        }
    }
    count_users(holdings, 1);
    return true;
}

static const struct sidecar_cubin *cubins_of(const struct holding *holding) {
    return sidecar_cubins(holding->file->entry) + holding->found->first_cubin;
}

bool holding_ptxas(const struct holding *holding, struct arch arch, struct ptxas_version *version) {
    for (const struct sidecar_cubin *each = cubins_of(holding);
         each < cubins_of(holding) + holding->found->cubin_count; each++) {
        *version = (struct ptxas_version){each->ptxas_major, each->ptxas_minor, each->ptxas_patch};
        if (each->gpu == arch.number && each->suffix == (uint8_t)arch.suffix)
            return true;
    }
    return false;
}

void holdings_apply(const struct holding *holding, struct arch target, unsigned driver,
                    struct verdict *verdict) {
    struct entry cubin;
    struct ptxas_version made_with;
    if (!holding->file || !select_cubin(holding_fatbin(holding), target.number, &cubin) ||
        !holding_ptxas(holding, cubin.arch, &made_with) ||
        (verdict->driver && driver_for_cuda(made_with.major) > verdict->driver))
        return;
    struct demand demand = {cubin.arch, verdict->ptx_version, MAX(driver, verdict->driver),
                            .links = verdict->job && verdict->job->mode == JOB_LINK};
    bool is_faulty = !demand_trusts(demand, made_with) && demand_wheel(demand);
    verdict->picked = cubin;
    verdict->is_own_cubin = true;
    verdict->job = is_faulty ? verdict->job : NULL;
    verdict->report = (struct fatbin_verdict){
        .outcome = !is_faulty     ? FATBIN_ALREADY_SERVED
                   : verdict->job ? FATBIN_WILL_COMPILE
                                  : FATBIN_CANNOT,
        .reason = is_faulty ? FATBIN_REASON_FAULTY_PTXAS : FATBIN_REASON_HAS_SASS,
        .empty_kernel_count = verdict->report.empty_kernel_count,
        .empty_kernels = verdict->report.empty_kernels,
        .in_sidecar = true,
    };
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

static bool is_replaced(const struct plan *plan, const struct module *module,
                        const struct entry *entry) {
    for (size_t i = 0; entry->kind == ENTRY_CUBIN && i < plan->targets->count; i++) {
        const struct verdict *verdict = &module->verdicts[i];
        if (verdict->job && (arch_compare(verdict->job->target, entry->arch) == 0 ||
                             (verdict->is_own_cubin && entry_is_same(&verdict->picked, entry))))
            return true;
    }
    return false;
}

static bool gather(struct pool *pool, const struct holding *holding, const struct plan *plan,
                   const struct module *module, const struct store *store,
                   struct stored_module *stored, struct error *error) {
    struct bytes base = holding->file ? holding_fatbin(holding) : module->fatbin->bytes;
    size_t originals = count_entries(base) - (holding->file ? holding->found->cubin_count : 0);
    struct entry_cursor entries = entries_of(base);
    struct entry entry;
    bool gathered = VECTOR_PUSH(pool, error, &stored->parts, (struct bytes){0});
    for (size_t i = 0; gathered && entry_take_stored(&entries, &entry); i++) {
        gathered = is_replaced(plan, module, &entry) ||
                   (i < originals || !holding->file
                        ? VECTOR_PUSH(pool, error, &stored->parts, entry.whole)
                        : VECTOR_PUSH(pool, error, &stored->cubins,
                                      (struct stored_cubin){cubins_of(holding)[i - originals],
                                                            {entry.arch, {entry.whole}}}));
    }
    for (size_t i = 0; gathered && i < plan->targets->count; i++) {
        const struct job *job = plan_own_job(module, i);
        if (!job)
            continue;
        struct ptxas_version version = job->ptxas->version;
        struct stored_cubin cubin = {.note = {(uint16_t)job->target.number,
                                              (uint8_t)job->target.suffix, (uint8_t)version.major,
                                              (uint16_t)version.minor, (uint16_t)version.patch}};
        gathered = patch_make_entry(pool, store, job, &cubin.entry, error) &&
                   VECTOR_PUSH(pool, error, &stored->cubins, cubin);
    }
    VECTOR_SORT(&stored->cubins, compare_cubins);
    FOR_EACH (cubin, &stored->cubins) {
        for (size_t i = 0; i < COUNT_OF(cubin->entry.parts); i++)
            gathered =
                gathered && (!cubin->entry.parts[i].size ||
                             VECTOR_PUSH(pool, error, &stored->parts, cubin->entry.parts[i]));
    }
    return gathered;
}

/* Gives it its header, and its row all but its place. The fatbin is put together once, to be
 * checked and hashed. */
static bool finish(struct pool *pool, struct holding *holding, struct stored_module *stored,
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
    const struct sidecar_query *original = &holding->original;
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

bool holdings_build_entry(struct pool *pool, struct holdings *holdings, const struct plan *plan,
                          const struct store *store, const char *source,
                          struct new_entry_file *built, struct error *error) {
    stored_list modules = {0};
    for (size_t i = 0; i < holdings->count; i++) {
        struct stored_module stored = {.fatbin = plan->modules.items[i].fatbin};
        if (!gather(pool, &holdings->modules[i], plan, &plan->modules.items[i], store, &stored,
                    error) ||
            (stored.cubins.count && !(finish(pool, &holdings->modules[i], &stored, error) &&
                                      VECTOR_PUSH(pool, error, &modules, stored))))
            return false;
    }
    VECTOR_SORT(&modules, compare_modules);
    struct buffer index = {.pool = pool, .error = error};
    struct buffer cubins = index;
    buffer_append(&index,
                  bytes_of(&(struct sidecar_entry){.magic = {0}}, sizeof(struct sidecar_entry)));
    if (!VECTOR_PUSH(pool, error, &built->parts, (struct bytes){0}) ||
        !lay_out(pool, holdings->object, &modules, &index, &cubins, built, error))
        return false;
    struct sidecar_entry entry = {
        .layout = built->has_slots ? holdings->layout : 0,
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
    count_users(holdings, -1);
    return (built->name = pool_format(pool, error, SIDECAR_ENTRY_NAME, entry.layout, content)) !=
           NULL;
}
