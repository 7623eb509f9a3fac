#include "patch/additions.h"

struct new_entry {
    struct arch arch;
    struct bytes parts[3];
};

typedef VECTOR(struct new_entry) new_entry_list;

static int compare_entries(const void *a, const void *b) {
    return arch_compare(((const struct new_entry *)a)->arch, ((const struct new_entry *)b)->arch);
}

static int compare_additions(const void *a, const void *b) {
    const struct addition *first = a;
    const struct addition *second = b;
    return first->module_id != second->module_id ? COMPARE(first->module_id, second->module_id)
                                                 : arch_compare(first->arch, second->arch);
}

/* A patch only appends, so what follows the original's entries is what it added. */
static bool list_earlier(struct pool *pool, struct bytes current, struct bytes original,
                         new_entry_list *entries, struct error *error) {
    struct bytes added = bytes_from(current, original.size);
    struct entry entry;
    while (entry_take(&added, &entry)) {
        if (!VECTOR_PUSH(pool, error, entries, (struct new_entry){entry.arch, {entry.whole}}))
            return false;
    }
    return true;
}

static bool list_compiled(struct pool *pool, const struct apply_request *request,
                          const struct module *module, new_entry_list *entries,
                          struct record *record, struct error *error) {
    static const uint8_t padding[CONTAINER_ALIGNMENT];
    for (size_t i = 0; i < request->plan->targets->count; i++) {
        const struct job *job = plan_own_job(module, i);
        if (!job)
            continue;
        struct bytes payload = store_cubin(request->store, job);
        struct entry entry = cubin_entry(&job->result.cubin, job->target, payload, &job->ptx);
        struct buffer header = {.pool = pool, .error = error};
        entry_build_header(&header, &entry);
        struct new_entry built = {
            job->target,
            {buffer_bytes(&header), payload,
             bytes_of(padding, -payload.size % CONTAINER_ALIGNMENT)},
        };
        struct addition addition = {module->container->id, job->target, job->ptxas->version};
        if (header.failed || !VECTOR_PUSH(pool, error, entries, built) ||
            !VECTOR_PUSH(pool, error, &record->additions, addition))
            return false;
    }
    return true;
}

static bool gather_for_module(struct pool *pool, const struct apply_request *request,
                              const struct module *module, const struct container *original,
                              bytes_list *parts, struct record *record, struct error *error) {
    new_entry_list entries = {0};
    if (!list_earlier(pool, module->container->bytes, original->bytes, &entries, error) ||
        !list_compiled(pool, request, module, &entries, record, error))
        return false;
    if (entries.count && original->obstacle.present)
        return FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                    "a module of its original cannot be changed: %s",
                    fatbin_reason_info(original->obstacle.reason)->explanation);
    /* So that the order of the runs leaves no trace. */
    VECTOR_SORT(&entries, compare_entries);
    FOR_EACH (entry, &entries) {
        for (size_t i = 0; i < COUNT_OF(entry->parts); i++) {
            if (entry->parts[i].size && !VECTOR_PUSH(pool, error, parts, entry->parts[i]))
                return false;
        }
    }
    return true;
}

bool additions_gather(struct pool *pool, const struct apply_request *request,
                      const struct binary *base, struct rewrite *rewrite, struct record *record,
                      struct error *error) {
    bytes_list *additions = POOL_NEW(pool, bytes_list, base->host.containers.count, error);
    if (!additions)
        return false;
    rewrite->additions = additions;
    FOR_EACH (module, &request->plan->modules) {
        const struct container *original = binary_container(base, module->container->id);
        if (!original)
            return FAIL_DAMAGED(error, "its patch record describes a file with other modules");
        if (!gather_for_module(pool, request, module, original,
                               &additions[original - base->host.containers.items], record, error))
            return false;
    }
    FOR_EACH (earlier, &request->binary->record.additions) {
        if (base != request->binary && !VECTOR_PUSH(pool, error, &record->additions, *earlier))
            return false;
    }
    VECTOR_SORT(&record->additions, compare_additions);
    return true;
}
