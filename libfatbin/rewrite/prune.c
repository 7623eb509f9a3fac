#include "rewrite/prune.h"

#include "fatbin/fatbin.h"
#include "object/placement.h"
#include "rewrite/verify.h"

/* Less than a page is worth a rewrite only if the file gets smaller, as an object file does. */
#define WORTH_DROPPING (4 * KIB)

static bool gets_new_copy(const struct object *object, const struct copy *copy) {
    return copy->fatbin &&
           (copy->fatbin->linkage == FATBIN_STANDALONE || copy->fatbin->section->is_resizable ||
            copy->fatbin->section == object->reclaimed);
}

/* Jetsons are left out, since they run only builds of their own. */
static const unsigned told_gpus[] = {30, 35, 37, 50, 52,  60,  61,  70,  75,
                                     80, 86, 89, 90, 100, 103, 107, 120, 121};

/* A bit for each of those that one of the entries serves. */
static uint32_t gpus_served_by(struct bytes entries) {
    struct entry_cursor cursor = {.rest = entries};
    uint32_t gpus = 0;
    for (struct entry entry; entry_take(&cursor, &entry);) {
        for (size_t i = 0; i < COUNT_OF(told_gpus); i++) {
            bool runs = entry.kind == ENTRY_PTX ? arch_ptx_runs_on(entry.arch, told_gpus[i])
                                                : entry.kind == ENTRY_CUBIN &&
                                                      arch_sass_runs_on(entry.arch, told_gpus[i]);
            gpus |= (uint32_t)runs << i;
        }
    }
    return gpus;
}

/* Without its cubin, a link still runs wherever its members do. */
static uint32_t gpus_lost_by(const struct copy *copy, const bytes_list *kept) {
    uint32_t lost = copy->fatbin->members.count ? 0 : gpus_served_by(fatbin_entries(copy->bytes));
    FOR_EACH (entry, kept)
        lost &= ~gpus_served_by(*entry);
    return lost;
}

bool prune_name_lost_gpus(struct pool *pool, const struct prune_plan *plan, const char **names,
                          struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    for (size_t i = 0; plan->dropped_size && i < COUNT_OF(told_gpus); i++) {
        bool is_lost = plan->lost_gpus >> i & 1;
        FOR_EACH (kept, plan->choice.gpus)
            is_lost &= !arch_sass_runs_on(*kept, told_gpus[i]);
        if (is_lost)
            buffer_format(&text, "%ssm_%u", text.content.count ? ", " : "", told_gpus[i]);
    }
    *names = text.content.count ? buffer_text(&text) : NULL;
    return !text.failed;
}

static bool plan_copy(struct pool *pool, struct prune_plan *plan, const struct copy *copy,
                      struct error *error) {
    const struct object *object = &plan->binary->object;
    bytes_list kept = {0};
    if (!prune_choose(pool, &plan->choice, object, copy, &kept, error))
        return false;
    uint64_t unneeded = copy->bytes.size - placement_size_of(&kept);
    bool stays = object->obstacle.present || (copy->is_reached && !gets_new_copy(object, copy));
    *(stays ? &plan->left_size : &plan->dropped_size) += unneeded;
    if (!copy->fatbin)
        return true;
    bytes_list *planned = &plan->kept[copy->fatbin - object->fatbins.items];
    if (stays)
        return VECTOR_PUSH(pool, error, planned, fatbin_entries(copy->bytes));
    *planned = kept;
    plan->lost_gpus |= gpus_lost_by(copy, &kept);
    return true;
}

static bool plan_copies(struct pool *pool, struct prune_plan *plan, struct error *error) {
    struct object *object = &plan->binary->object;
    if (!object->fatbins.count)
        return true;
    bool sealed;
    copy_list copies = {0};
    plan->kept = POOL_NEW(pool, bytes_list, object->fatbins.count, error);
    if (!plan->kept || !prune_survey_links(pool, &plan->choice, object, error) ||
        !binary_is_sealed(plan->binary, &sealed, error))
        return false;
    /* A sealed file is pruned from its original, which is known to have had room. */
    if (!sealed && !object_plan_growth(object, true, error))
        return false;
    if (!copies_list(object, &plan->binary->record.superseded, &copies, error))
        return false;
    FOR_EACH (copy, &copies) {
        if (!plan_copy(pool, plan, copy, error))
            return false;
    }
    return true;
}

static bool overwrite(struct rebuild *rebuild, const struct copy *copy, bytes_list entries,
                      struct error *error) {
    return VECTOR_PUSH(&rebuild->pool, error, &rebuild->rewrite.overwrites,
                       (struct overwrite){copy->address, copy->bytes, entries});
}

/* It stays a sound fatbin, for the sake of any use that no scan can see. */
static bool prune_old_copy(struct rebuild *rebuild, const struct prune_plan *plan, struct copy copy,
                           struct error *error) {
    const struct object *object = &rebuild->base->object;
    bytes_list kept = {0};
    if (copy.is_reached)
        return true;
    copy.fatbin = NULL;
    return prune_choose(&rebuild->pool, &plan->choice, object, &copy, &kept, error) &&
           (placement_size_of(&kept) == copy.bytes.size || overwrite(rebuild, &copy, kept, error));
}

/* `copy` is the base's. Its module may have gained cubins since, which come from the plan. */
static bool place_fatbin(struct rebuild *rebuild, const struct prune_plan *plan,
                         const struct copy *copy, struct replacement *replacement,
                         struct error *error) {
    const struct object *object = &rebuild->base->object;
    const struct fatbin *current = binary_fatbin(plan->binary, copy->fatbin->id);
    if (!current)
        return FAIL_DAMAGED(error, "its patch record describes a file with other modules");
    replacement->entries = plan->kept[current - plan->binary->object.fatbins.items];
    if (copy->fatbin->section == rebuild->rewrite.compacted)
        return true;
    uint64_t size = placement_size_of(&replacement->entries);
    bool has_grown = current != copy->fatbin && !bytes_equal(current->bytes, copy->bytes);
    replacement->moves =
        gets_new_copy(object, copy) || (has_grown && (copy->is_reached || size > copy->bytes.size));
    if (replacement->moves)
        return gets_new_copy(object, copy) || prune_old_copy(rebuild, plan, *copy, error);
    if (!copy->is_reached)
        return (!has_grown && size == copy->bytes.size) ||
               overwrite(rebuild, copy, replacement->entries, error);
    replacement->entries = (bytes_list){0};
    return VECTOR_PUSH(&rebuild->pool, error, &replacement->entries, fatbin_entries(copy->bytes));
}

/* So that a cubin from a faulty ptxas is still found. */
static bool keep_additions(struct rebuild *rebuild, const struct prune_plan *plan,
                           struct error *error) {
    const struct binary *binary = plan->binary;
    FOR_EACH (addition, &binary->record.additions) {
        const struct fatbin *fatbin = binary_fatbin(binary, addition->module_id);
        if (!fatbin)
            continue;
        bool stays = false;
        FOR_EACH (part, &plan->kept[fatbin - binary->object.fatbins.items]) {
            struct entry_cursor entries = {.rest = *part};
            for (struct entry entry; entry_take(&entries, &entry);)
                stays |= entry.kind == ENTRY_CUBIN && arch_compare(entry.arch, addition->arch) == 0;
        }
        if (stays && !VECTOR_PUSH(&rebuild->pool, error, &rebuild->record.additions, *addition))
            return false;
    }
    return true;
}

/* The section of the members of device links, if it has nothing else and only their wrappers lead
 * there. They stay in it, since their order tells their links. */
static const struct section *section_to_compact(const struct object *object,
                                                const copy_list *copies) {
    const struct section *section = NULL;
    uint64_t end = 0;
    FOR_EACH (copy, copies) {
        const struct section *own = object_section_at(object, copy->address);
        if (own->role != SECTION_MEMBERS)
            continue;
        uint64_t start = copy->address - own->address;
        if (!copy->fatbin || copy->is_reached || !copy->fatbin->references.count ||
            (section && own != section) ||
            !bytes_are_zero(bytes_from(bytes_of(own->bytes.data, start), end)))
            return NULL;
        section = own;
        end = start + copy->bytes.size;
    }
    return object->can_compact && section && !section->writable &&
                   bytes_are_zero(bytes_from(section->bytes, end))
               ? section
               : NULL;
}

static bool place_copies(struct rebuild *rebuild, const struct prune_plan *plan,
                         struct error *error) {
    struct object *object = &rebuild->base->object;
    copy_list copies = {0};
    struct replacement *replacements =
        POOL_NEW(&rebuild->pool, struct replacement, object->fatbins.count, error);
    rebuild->rewrite.replacements = replacements;
    rebuild->rewrite.shrinks = true;
    if (!replacements || !copies_list(object, &rebuild->base->record.superseded, &copies, error))
        return false;
    rebuild->rewrite.compacted = section_to_compact(object, &copies);
    FOR_EACH (copy, &copies) {
        const struct fatbin *fatbin = copy->fatbin;
        if (fatbin ? !place_fatbin(rebuild, plan, copy,
                                   &replacements[fatbin - object->fatbins.items], error)
                   : !prune_old_copy(rebuild, plan, *copy, error))
            return false;
    }
    return true;
}

/* A patched file is left out, since it would have to be restored first. */
bool prune_make_plan(struct pool *pool, struct prune_plan *plan, struct error *error) {
    const struct object *object = &plan->binary->object;
    if (!plan_copies(pool, plan, error))
        return false;
    if (!plan->dropped_size || plan->dropped_size >= WORTH_DROPPING || object->record.size ||
        !object->has_references)
        return true;
    struct rebuild trial = {.binary = plan->binary, .base = plan->binary, .record.pruned = true};
    bool laid_out = place_copies(&trial, plan, error) && rebuild_lay_out(&trial, error);
    plan->is_too_little = laid_out && trial.layout.size >= object->file.size;
    plan->dropped_size = plan->is_too_little ? 0 : plan->dropped_size;
    rebuild_close(&trial);
    return laid_out;
}

static bool check(const struct rebuild *rebuild, struct bytes output, const void *gpus,
                  struct error *error) {
    return verify_pruned(rebuild, output, gpus, error);
}

bool prune_apply(const struct prune_plan *plan, const char *scratch_directory,
                 const struct fatbin_callbacks *monitor, struct draft *draft, struct digest *digest,
                 struct error *error) {
    struct rebuild rebuild = {.binary = plan->binary, .monitor = monitor, .record.pruned = true};
    bool applied = rebuild_start(&rebuild, scratch_directory, error) &&
                   place_copies(&rebuild, plan, error) && keep_additions(&rebuild, plan, error) &&
                   rebuild_write(&rebuild, draft, check, plan->choice.gpus, digest, error);
    rebuild_close(&rebuild);
    return applied;
}
