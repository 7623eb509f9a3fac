#include "commands/gate/profile.h"

#include "base/limits.h"
#include "commands/inventory.h"
#include "fatbin/cubin.h"
#include "fatbin/nature.h"
#include "fatbin/payload.h"
#include "fatbin/release.h"
#include "fatbin/selection.h"

#include <stdio.h>

/* Real builds have a few dozen of each. */
enum {
    CODE_LIMIT = 1000,
    MIX_LIMIT = 1000,
};

struct code_name code_name(const struct code *code) {
    struct code_name name;
    snprintf(name.text, sizeof name.text, "%s for %s", code->is_ptx ? "PTX" : "SASS",
             arch_name(code->arch).text);
    return name;
}

bool code_runs_on(const struct code *code, unsigned gpu) {
    return (code->is_ptx ? arch_ptx_runs_on : arch_sass_runs_on)(code->arch, gpu);
}

static int compare_codes(const struct code *a, const struct code *b) {
    return a->is_ptx != b->is_ptx ? COMPARE(a->is_ptx, b->is_ptx) : arch_compare(a->arch, b->arch);
}

struct code *code_find(const code_list *list, const struct code *like) {
    FOR_EACH (code, list) {
        if (compare_codes(code, like) == 0)
            return code;
    }
    return NULL;
}

bool code_add(struct pool *pool, code_list *list, struct code code, struct error *error) {
    struct code *known = code_find(list, &code);
    if (known) {
        known->size += code.size;
        return true;
    }
    if (!within_limit(list->count + 1, CODE_LIMIT, "architectures", error) ||
        !VECTOR_PUSH(pool, error, list, code))
        return false;
    size_t place = list->count - 1;
    for (; place && compare_codes(&list->items[place - 1], &code) > 0; place--)
        list->items[place] = list->items[place - 1];
    list->items[place] = code;
    return true;
}

static bool has_mix(const struct profile *profile, const code_list *mix) {
    FOR_EACH (known, &profile->mixes) {
        bool is_same = known->count == mix->count;
        for (size_t i = 0; is_same && i < mix->count; i++)
            is_same = compare_codes(&known->items[i], &mix->items[i]) == 0;
        if (is_same)
            return true;
    }
    return false;
}

/* Takes the list over. */
static bool add_mix(struct pool *pool, struct profile *profile, code_list mix,
                    struct error *error) {
    return within_limit(profile->mixes.count + 1, MIX_LIMIT, "combinations of architectures",
                        error) &&
           VECTOR_PUSH(pool, error, &profile->mixes, mix);
}

/* The header of a cubin does not tell CUDA 11 from 12. */
static bool find_driver(const struct entry *entry, unsigned *driver, struct error *error) {
    struct pool pool = {0};
    struct bytes prefix = {0};
    bool is_read = entry->kind != ENTRY_CUBIN || !payload_is_readable(entry) ||
                   payload_read(&pool, entry, CUBIN_PREFIX_SIZE, &prefix, error);
    *driver =
        MAX(entry_oldest_driver(entry), is_read ? driver_for_cuda(cubin_cuda_major(prefix)) : 0);
    pool_free(&pool);
    return is_read;
}

/* `mix` is room to work in. */
static bool take_module(struct pool *pool, struct profile *profile, const stock_list *items,
                        code_list *mix, struct error *error) {
    const struct fatbin *module = items->items->module;
    unsigned lowest[] = {UINT32_MAX, UINT32_MAX}; /* For its SASS, and for its PTX. */
    mix->count = 0;
    FOR_EACH (item, items) {
        struct code code = {item->entry.arch, item->entry.kind == ENTRY_PTX,
                            .size = item->report->stored_size};
        unsigned driver;
        if (!code.is_ptx && item->entry.kind != ENTRY_CUBIN)
            continue;
        if (!find_driver(&item->entry, &driver, error) ||
            !code_add(pool, &profile->stored, code, error) || !code_add(pool, mix, code, error))
            return false;
        lowest[code.is_ptx] = MIN(lowest[code.is_ptx], driver);
    }
    /* A driver that cannot load the SASS does not turn to the PTX. */
    profile->driver = MAX(profile->driver, mix->count ? lowest[mix->items[0].is_ptx] : 0);
    bool is_empty = false;
    if (has_mix(profile, mix))
        return true;
    if (!module->members.count && !nature_is_empty(module->bytes, &is_empty, error))
        return false;
    if (is_empty)
        return true;
    code_list taken = *mix;
    *mix = (code_list){0};
    profile->binary_count = 1;
    return add_mix(pool, profile, taken, error);
}

bool profile_take(struct pool *pool, struct node *binary, struct profile *profile,
                  struct error *error) {
    struct pool scratch = {0};
    stock_list stock = {0};
    code_list mix = {0};
    bool taken = inventory_list(&scratch, binary, false, &stock, error);
    for (size_t first = 0, end = 0; taken && first < stock.count; first = end) {
        const struct fatbin *module = stock.items[first].module;
        while (end < stock.count && stock.items[end].module == module)
            end++;
        taken = take_module(pool, profile, &(stock_list){stock.items + first, end - first, 0}, &mix,
                            error) ||
                FAIL_IN_MODULE(error, &gpu_file_of(binary)->task->binary.object, module);
    }
    pool_free(&scratch);
    return taken;
}

bool profile_merge(struct pool *pool, struct profile *sum, const struct profile *part,
                   struct error *error) {
    sum->driver = MAX(sum->driver, part->driver);
    sum->binary_count += part->binary_count;
    FOR_EACH (code, &part->stored) {
        if (!code_add(pool, &sum->stored, *code, error))
            return false;
    }
    FOR_EACH (mix, &part->mixes) {
        if (!has_mix(sum, mix) && !add_mix(pool, sum, *mix, error))
            return false;
    }
    return true;
}

static bool stands_in(const code_list *mix, const struct code *code) {
    FOR_EACH (each, mix) {
        if (each->is_ptx == code->is_ptx && code_runs_on(each, code->arch.number))
            return true;
    }
    return false;
}

bool profile_list_code(struct pool *pool, const struct profile *profile, code_list *list,
                       struct error *error) {
    FOR_EACH (mix, &profile->mixes) {
        FOR_EACH (code, mix) {
            if (!code_add(pool, list, (struct code){code->arch, .is_ptx = code->is_ptx}, error))
                return false;
        }
    }
    FOR_EACH (code, list) {
        FOR_EACH (mix, &profile->mixes)
            code->is_partial |= !stands_in(mix, code);
    }
    return true;
}
