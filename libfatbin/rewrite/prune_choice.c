#include "rewrite/prune_choice.h"

#include "fatbin/payload.h"
#include "fatbin/ptx.h"
#include "fatbin/selection.h"

#include <inttypes.h>

/* What one kept GPU asks of a fatbin. */
struct wish {
    bool is_asked;
    bool has_pick;
    struct entry pick;
    struct entry
        kins_pick; /* A cubin that a later driver takes instead; of no kind if there is none. */
};

struct wishes {
    struct wish *by_gpu;
    bool all_ptx; /* Some GPU has nothing that runs, and add-arch may yet make it from PTX. */
    bool whole;   /* The module serves no kept GPU, so there is nothing to judge by. */
};

static bool has_pick(struct bytes fatbin, unsigned gpu) {
    struct entry ignored;
    return select_entry(fatbin, gpu, &ignored);
}

static bool has_cubin(struct bytes fatbin, unsigned gpu) {
    struct entry pick;
    return select_cubin(fatbin, gpu, &pick);
}

static bool is_member(const struct fatbin *fatbin) {
    return fatbin->section->role == SECTION_MEMBERS;
}

static bool is_link(const struct fatbin *fatbin) {
    return fatbin->linkage == FATBIN_DEVICE_LINK && fatbin->is_module && !is_member(fatbin);
}

/* For each fatbin; and after those, for all the links whose members are uncertain, since any member
 * may be one of theirs. */
struct link_needs {
    bool is_link;
    bool serves_none; /* Of the kept GPUs. */
    bool *relinks; /* For each of those. Without a linked cubin, the driver links the members again.
                    */
};

static bool all_members_fit(const struct object *object, const struct fatbin *link, unsigned gpu) {
    size_t members = 0;
    size_t fitting = 0;
    for (size_t i = 0; i < (link ? link->members.count : object->fatbins.count); i++) {
        const struct fatbin *member = link ? link->members.items[i] : &object->fatbins.items[i];
        members += is_member(member);
        fitting += is_member(member) && has_pick(member->bytes, gpu);
    }
    return members && fitting == members;
}

bool prune_survey_links(struct pool *pool, struct prune_choice *choice, const struct object *object,
                        struct error *error) {
    size_t count = choice->gpus->count;
    bool *flags = POOL_NEW(pool, bool, (object->fatbins.count + 1) * count, error);
    choice->links =
        flags ? POOL_NEW(pool, struct link_needs, object->fatbins.count + 1, error) : NULL;
    if (!choice->links)
        return false;
    struct link_needs *uncertain = &choice->links[object->fatbins.count];
    uncertain->relinks = flags + object->fatbins.count * count;
    bool any_members_fit = false;
    FOR_EACH (gpu, choice->gpus)
        any_members_fit |= all_members_fit(object, NULL, gpu->number);
    FOR_EACH (link, &object->fatbins) {
        size_t index = (size_t)(link - object->fatbins.items);
        struct link_needs *needs = &choice->links[index];
        bool is_uncertain = !link->members.count;
        if (!is_link(link))
            continue;
        *needs =
            (struct link_needs){true, !is_uncertain || !any_members_fit, flags + index * count};
        for (size_t i = 0; i < count; i++) {
            unsigned gpu = choice->gpus->items[i].number;
            needs->serves_none &=
                !has_pick(link->bytes, gpu) && !all_members_fit(object, link, gpu);
            needs->relinks[i] = !has_cubin(link->bytes, gpu);
            uncertain->relinks[i] |= is_uncertain && needs->relinks[i];
        }
        uncertain->is_link |= is_uncertain;
        uncertain->serves_none |= is_uncertain && needs->serves_none;
    }
    return true;
}

static bool ask_for_link(const struct prune_choice *choice, const struct link_needs *needs,
                         struct wishes *wishes) {
    wishes->whole |= needs->serves_none;
    for (size_t i = 0; needs->is_link && i < choice->gpus->count; i++)
        wishes->by_gpu[i].is_asked |= needs->relinks[i];
    return needs->is_link;
}

/* False for a member that no link claims. */
static bool ask_through_links(const struct prune_choice *choice, const struct object *object,
                              const struct fatbin *member, struct wishes *wishes) {
    bool is_claimed = ask_for_link(choice, &choice->links[object->fatbins.count], wishes);
    FOR_EACH (link, &member->links)
        is_claimed |= ask_for_link(choice, &choice->links[*link - object->fatbins.items], wishes);
    return is_claimed;
}

static void ask(const struct prune_choice *choice, const struct object *object,
                const struct copy *copy, struct wishes *wishes) {
    const struct fatbin *fatbin = copy->fatbin;
    if (fatbin && is_member(fatbin) && !fatbin->is_module &&
        ask_through_links(choice, object, fatbin, wishes))
        return;
    wishes->whole =
        !fatbin || !is_link(fatbin) || choice->links[fatbin - object->fatbins.items].serves_none;
    for (size_t i = 0; i < choice->gpus->count; i++) {
        wishes->by_gpu[i].is_asked = true;
        wishes->whole &= !has_pick(copy->bytes, choice->gpus->items[i].number);
    }
}

/* The driver picks PTX by the entry's header, and may then fail on the text. */
static bool pick_runs(const struct entry *pick, unsigned gpu, bool *runs, struct error *error) {
    struct ptx_header header;
    *runs = pick->kind == ENTRY_CUBIN;
    if (*runs || !payload_is_readable(pick))
        return true;
    if (!ptx_read_header(pick, &header, runs, error))
        return false;
    *runs = *runs && arch_ptx_runs_on(header.target, gpu);
    return true;
}

static bool find_picks(const struct prune_choice *choice, struct bytes fatbin,
                       struct wishes *wishes, struct error *error) {
    for (size_t i = 0; i < choice->gpus->count; i++) {
        struct wish *wish = &wishes->by_gpu[i];
        unsigned gpu = choice->gpus->items[i].number;
        bool runs = false;
        wish->has_pick = wish->is_asked && select_entry(fatbin, gpu, &wish->pick);
        struct entry cubin;
        if (wish->is_asked && !has_cubin(fatbin, gpu) && arch_kin(gpu).gpu &&
            select_cubin(fatbin, arch_kin(gpu).gpu, &cubin))
            wish->kins_pick = cubin;
        if (wish->has_pick && !pick_runs(&wish->pick, gpu, &runs, error))
            return false;
        wishes->all_ptx |= wish->is_asked && !runs;
    }
    return true;
}

static bool ties_with(const struct entry *pick, const struct entry *entry) {
    return pick->kind == entry->kind && pick->arch.number == entry->arch.number;
}

/* PTX with a suffix serves no later GPU. */
static bool is_newest_ptx(struct bytes fatbin, const struct entry *entry) {
    struct entry_cursor entries = entries_of(fatbin);
    bool is_newest = entry->kind == ENTRY_PTX && !entry->arch.suffix;
    for (struct entry other; is_newest && entry_take(&entries, &other);)
        is_newest =
            other.kind != ENTRY_PTX || other.arch.suffix || other.arch.number <= entry->arch.number;
    return is_newest;
}

static bool is_ptx_asked_for(const struct prune_choice *choice, struct bytes fatbin,
                             const struct entry *entry) {
    for (size_t i = 0; choice->with_ptx && i < choice->with_ptx->count; i++) {
        struct entry ptx;
        if (select_ptx(fatbin, choice->with_ptx->items[i].number, &ptx) && ties_with(&ptx, entry))
            return true;
    }
    return choice->keeps_newest_ptx && is_newest_ptx(fatbin, entry);
}

static bool is_needed(const struct prune_choice *choice, const struct wishes *wishes,
                      const struct entry *entry) {
    if (wishes->whole || (entry->kind == ENTRY_PTX ? wishes->all_ptx : entry->kind != ENTRY_CUBIN))
        return true;
    /* How the driver breaks a tie is the least certain part of the model, so equals all stay. */
    for (size_t i = 0; i < choice->gpus->count; i++) {
        const struct wish *wish = &wishes->by_gpu[i];
        if ((wish->has_pick && ties_with(&wish->pick, entry)) || ties_with(&wish->kins_pick, entry))
            return true;
    }
    return false;
}

bool prune_choose(struct pool *pool, const struct prune_choice *choice, const struct object *object,
                  const struct copy *copy, bytes_list *kept, struct error *error) {
    struct wishes wishes = {
        .by_gpu = POOL_NEW(pool, struct wish, choice->gpus->count, error),
        .all_ptx = !choice->drop_ptx,
    };
    if (!wishes.by_gpu)
        return false;
    ask(choice, object, copy, &wishes);
    if (!find_picks(choice, copy->bytes, &wishes, error))
        return FAIL_IN(error, "the fatbin at offset %#" PRIx64,
                       object_offset_of(object, copy->bytes));
    struct entry_cursor entries = entries_of(copy->bytes);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        /* A group stays whole, and once. */
        bool is_kept = kept->count && kept->items[kept->count - 1].data == entry.whole.data;
        if (!is_kept &&
            (is_needed(choice, &wishes, &entry) || is_ptx_asked_for(choice, copy->bytes, &entry)) &&
            !VECTOR_PUSH(pool, error, kept, entry.whole))
            return false;
    }
    return true;
}
