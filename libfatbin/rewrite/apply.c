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

static bool is_replaced(const struct plan *plan, const struct module *module,
                        const struct entry *entry) {
    for (size_t i = 0; i < plan->targets->count; i++) {
        const struct verdict *verdict = &module->verdicts[i];
        if (verdict->job && verdict->is_own_cubin && entry_is_same(&verdict->picked, entry))
            return true;
    }
    return false;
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
static bool sort_out(struct pool *pool, const struct plan *plan, const struct module *module,
                     struct bytes original, bytes_list *kept, new_entry_list *earlier,
                     struct error *error) {
    struct entry_cursor current = entries_of(module->fatbin->bytes);
    struct entry_cursor originals = entries_of(original);
    struct entry entry;
    while (entry_take_stored(&current, &entry)) {
        struct entry old;
        bool is_original = false;
        while (!is_original && entry_take_stored(&originals, &old))
            is_original = entry_is_same(&old, &entry) || bytes_equal(old.whole, entry.whole);
        if (!is_replaced(plan, module, &entry) &&
            (is_original ? !keep_part(pool, kept, old.whole, error)
                         : !VECTOR_PUSH(pool, error, earlier,
                                        (struct added_entry){entry.arch, {entry.whole}})))
            return false;
    }
    return true;
}

bool patch_make_entry(struct pool *pool, const struct store *store, const struct job *job,
                      struct added_entry *added, struct error *error) {
    static const uint8_t padding[FATBIN_ALIGNMENT];
    struct bytes payload = store_cubin(store, job);
    struct entry entry = cubin_entry(&job->result.cubin, job->target, payload, &job->ptx);
    struct buffer header = {.pool = pool, .error = error};
    entry_build_header(&header, &entry);
    *added = (struct added_entry){
        job->target,
        {buffer_bytes(&header), payload, bytes_of(padding, -payload.size % FATBIN_ALIGNMENT)}};
    return !header.failed;
}

static bool list_compiled(struct pool *pool, const struct apply_request *request,
                          const struct module *module, new_entry_list *entries,
                          struct record *record, struct error *error) {
    for (size_t i = 0; i < request->plan->targets->count; i++) {
        const struct job *job = plan_own_job(module, i);
        if (!job)
            continue;
        struct added_entry built;
        struct addition addition = {module->fatbin->id, job->target, job->ptxas->version};
        if (!patch_make_entry(pool, request->store, job, &built, error) ||
            !VECTOR_PUSH(pool, error, entries, built) ||
            !VECTOR_PUSH(pool, error, &record->additions, addition))
            return false;
    }
    return true;
}

static bool gather_for_module(struct pool *pool, const struct apply_request *request,
                              const struct module *module, const struct fatbin *original,
                              struct replacement *replacement, new_entry_list *entries,
                              struct record *record, struct error *error) {
    bytes_list *parts = &replacement->entries;
    parts->count = entries->count = 0;
    if (!sort_out(pool, request->plan, module, original->bytes, parts, entries, error) ||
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
    FOR_EACH (module, &request->plan->modules) {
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

static bool check(const struct rebuild *rebuild, struct bytes output, const void *plan,
                  struct error *error) {
    return verify_patched(rebuild, output, plan, error);
}

/* No result is larger: every fatbin gets a new copy, and the record repeats a little. */
static uint64_t largest_image(const struct apply_request *request) {
    const struct object *object = &request->binary->object;
    uint64_t size = object->image_size + 64 * MIB;
    FOR_EACH (fatbin, &object->fatbins)
        size += fatbin->bytes.size + KIB;
    FOR_EACH (module, &request->plan->modules) {
        for (size_t i = 0; i < request->plan->targets->count; i++)
            size += module->verdicts[i].job ? module->verdicts[i].job->result.stored.size + KIB : 0;
    }
    return size;
}

bool patch_check_size(const struct apply_request *request, struct plan *plan, struct error *error) {
    uint64_t limit = request->binary->object.image_limit;
    if (!limit || largest_image(request) <= limit)
        return true;
    struct rebuild rebuild = {.binary = request->binary, .monitor = request->monitor};
    bool is_laid_out = rebuild_start(&rebuild, request->scratch_directory, error) &&
                       gather_additions(&rebuild.pool, request, rebuild.base, &rebuild.rewrite,
                                        &rebuild.record, error) &&
                       rebuild_lay_out(&rebuild, error);
    uint64_t size = rebuild.layout.image_size;
    rebuild_close(&rebuild);
    if (!is_laid_out || size <= limit)
        return is_laid_out;
    const char *detail = pool_format(
        &plan->pool, error, "it would take %" PRIu64 " bytes in memory, and the limit is %" PRIu64,
        size, limit);
    plan_give_up(plan, FATBIN_REASON_TOO_LARGE, detail);
    return detail != NULL;
}

bool patch_apply(const struct apply_request *request, struct draft *draft, struct digest *digest,
                 struct error *error) {
    struct rebuild rebuild = {.binary = request->binary, .monitor = request->monitor};
    bool applied = rebuild_start(&rebuild, request->scratch_directory, error) &&
                   gather_additions(&rebuild.pool, request, rebuild.base, &rebuild.rewrite,
                                    &rebuild.record, error) &&
                   rebuild_write(&rebuild, draft, check, request->plan, digest, error);
    rebuild_close(&rebuild);
    return applied;
}
