#include "rewrite/apply.h"

#include "rewrite/verify.h"

typedef VECTOR(struct added_entry) new_entry_list;

static int compare_entries(const void *a, const void *b) {
    return arch_compare(((const struct added_entry *)a)->arch,
                        ((const struct added_entry *)b)->arch);
}

static int compare_additions(const void *a, const void *b) {
    const struct addition *first = a;
    const struct addition *second = b;
    return first->module_id != second->module_id ? COMPARE(first->module_id, second->module_id)
                                                 : arch_compare(first->arch, second->arch);
}

/* Neighbours are joined, so that the record needs one step for them all. */
static bool keep_part(struct pool *pool, bytes_list *parts, struct bytes part,
                      struct error *error) {
    struct bytes *last = parts->count ? &parts->items[parts->count - 1] : NULL;
    if (!last || last->data + last->size != part.data)
        return VECTOR_PUSH(pool, error, parts, part);
    last->size += part.size;
    return true;
}

/* A patch keeps the original's entries in their order, but for those that it replaces. What follows
 * them is what it added. */
static bool sort_out(struct pool *pool, const struct module_order *module, struct bytes original,
                     bytes_list *kept, new_entry_list *earlier, struct error *error) {
    struct entry_cursor current = entries_of(module->fatbin->bytes);
    struct entry_cursor originals = entries_of(original);
    struct entry entry;
    while (entry_take_stored(&current, &entry)) {
        struct entry old;
        bool is_original = false;
        while (!is_original && entry_take_stored(&originals, &old))
            is_original = entry_is_same(&old, &entry) || bytes_equal(old.whole, entry.whole);
        if (order_replaces(module, &entry))
            continue;
        if (is_original && !keep_part(pool, kept, old.whole, error))
            return false;
        struct added_entry added = {entry.arch, {entry.whole}};
        if (!is_original && !VECTOR_PUSH(pool, error, earlier, added))
            return false;
    }
    return true;
}

bool patch_make_entry(struct pool *pool, const struct spool *spool, const struct job *job,
                      struct added_entry *added, struct error *error) {
    static const uint8_t padding[FATBIN_ALIGNMENT];
    /* The output is verified against this entry, so an empty one would pass. */
    if (!job_has_cubin(job))
        return FAIL_WITH(error, FATBIN_ERROR_VERIFY, "run again", "a module was not compiled");
    struct bytes payload = spool_cubin(spool, job);
    struct entry entry = cubin_entry(&job->result.cubin, job->target, payload, &job->ptx);
    struct buffer header = {.pool = pool, .error = error};
    entry_build_header(&header, &entry);
    *added = (struct added_entry){
        job->target,
        {buffer_bytes(&header), payload, bytes_of(padding, -payload.size % FATBIN_ALIGNMENT)}};
    return !header.failed;
}

static bool list_compiled(struct pool *pool, const struct apply_request *request,
                          const struct module_order *module, new_entry_list *entries,
                          struct record *record, struct error *error) {
    FOR_EACH (cubin, &module->cubins) {
        const struct job *job = cubin->job;
        if (!order_is_first(module, cubin))
            continue;
        struct added_entry built;
        struct addition addition = {module->fatbin->id, job->target, job->ptxas->version};
        if (!patch_make_entry(pool, request->spool, job, &built, error) ||
            !VECTOR_PUSH(pool, error, entries, built) ||
            !VECTOR_PUSH(pool, error, &record->additions, addition))
            return false;
    }
    return true;
}

static bool gather_for_module(struct pool *pool, const struct apply_request *request,
                              const struct module_order *module, const struct fatbin *original,
                              struct replacement *replacement, new_entry_list *entries,
                              struct record *record, struct error *error) {
    bytes_list *parts = &replacement->entries;
    parts->count = entries->count = 0;
    if (!sort_out(pool, module, original->bytes, parts, entries, error) ||
        !list_compiled(pool, request, module, entries, record, error))
        return false;
    replacement->moves = entries->count > 0;
    if (replacement->moves && original->obstacle.present)
        return FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                    "a module of its original cannot be changed: %s",
                    fatbin_reason_info(original->obstacle.reason)->explanation);
    /* So that the order of the runs leaves no trace. */
    VECTOR_SORT(entries, compare_entries);
    FOR_EACH (entry, entries) {
        for (size_t i = 0; i < COUNT_OF(entry->parts); i++) {
            if (entry->parts[i].size && !VECTOR_PUSH(pool, error, parts, entry->parts[i]))
                return false;
        }
    }
    return true;
}

/* Lists the entries that each fatbin of `base` gains: the new cubins and, where `base` is the
 * original of a patched file, those added before. Notes them in the record. */
static bool gather_additions(struct pool *pool, const struct apply_request *request,
                             const struct binary *base, struct rewrite *rewrite,
                             struct record *record, struct error *error) {
    const struct object *object = &base->object;
    struct replacement *replacements =
        POOL_NEW(pool, struct replacement, object->fatbins.count, error);
    if (!replacements)
        return false;
    rewrite->replacements = replacements;
    FOR_EACH (fatbin, &object->fatbins) {
        if (!VECTOR_PUSH(pool, error, &replacements[fatbin - object->fatbins.items].entries,
                         fatbin_entries(fatbin->bytes)))
            return false;
    }
    new_entry_list entries = {0};
    FOR_EACH (module, request->order) {
        const struct fatbin *original = binary_fatbin(base, module->fatbin->id);
        if (!original)
            return FAIL_DAMAGED(error, "its patch record describes a file with other modules");
        if (!gather_for_module(pool, request, module, original,
                               &replacements[original - object->fatbins.items], &entries, record,
                               error))
            return false;
    }
    /* Also those in a file that another tool has changed, so that a faulty one is still found. */
    VECTOR_SORT(&record->additions, compare_additions);
    size_t new_count = record->additions.count;
    FOR_EACH (earlier, &request->binary->record.additions) {
        struct record anew = {.additions = {record->additions.items, new_count, new_count}};
        if (!record_addition(&anew, earlier->module_id, earlier->arch) &&
            !VECTOR_PUSH(pool, error, &record->additions, *earlier))
            return false;
    }
    VECTOR_SORT(&record->additions, compare_additions);
    return true;
}

static bool check(const struct rebuild *rebuild, struct bytes output, const void *order,
                  struct error *error) {
    return verify_patched(rebuild, output, order, error);
}

/* No result is larger: every fatbin gets a new copy, and the record repeats a little. */
static uint64_t largest_image(const struct apply_request *request) {
    const struct object *object = &request->binary->object;
    uint64_t size = object->image_size + 64 * MIB;
    FOR_EACH (fatbin, &object->fatbins)
        size += fatbin->bytes.size + KIB;
    FOR_EACH (module, request->order) {
        FOR_EACH (cubin, &module->cubins)
            size += cubin->job->result.stored.size + KIB;
    }
    return size;
}

bool patch_find_excess(const struct apply_request *request, uint64_t *excess, struct error *error) {
    *excess = 0;
    uint64_t limit = request->binary->object.image_limit;
    if (!limit || largest_image(request) <= limit)
        return true;
    struct rebuild rebuild = {.binary = request->binary, .monitor = request->monitor};
    bool is_laid_out = rebuild_start(&rebuild, request->scratch_directory, error) &&
                       gather_additions(&rebuild.pool, request, rebuild.base, &rebuild.rewrite,
                                        &rebuild.record, error) &&
                       rebuild_lay_out(&rebuild, error);
    *excess = rebuild.layout.image_size > limit ? rebuild.layout.image_size : 0;
    rebuild_close(&rebuild);
    return is_laid_out;
}

bool patch_apply(const struct apply_request *request, struct draft *draft, struct digest *digest,
                 struct error *error) {
    struct rebuild rebuild = {.binary = request->binary, .monitor = request->monitor};
    bool applied = rebuild_start(&rebuild, request->scratch_directory, error) &&
                   gather_additions(&rebuild.pool, request, rebuild.base, &rebuild.rewrite,
                                    &rebuild.record, error) &&
                   rebuild_write(&rebuild, draft, check, request->order, digest, error);
    rebuild_close(&rebuild);
    return applied;
}
