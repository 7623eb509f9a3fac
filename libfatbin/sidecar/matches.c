#include "sidecar/matches.h"

#include "base/path.h"
#include "sidecar/entries.h"
#include "sidecar/packing.h"

bool matches_add(struct matches *matches, const struct fatbin *fatbin, struct error *error) {
    bool is_registered = fatbin->linkage == FATBIN_WRAPPED || fatbin->linkage == FATBIN_DEVICE_LINK;
    struct match match = {fatbin, .has_wrappers = is_registered && fatbin->references.count};
    return VECTOR_PUSH(matches->pool, error, &matches->modules, match);
}

/* Of PTX text, the fatbin is only ours. */
static struct bytes original_of(const struct fatbin *fatbin) {
    struct entry_cursor entries = entries_of(fatbin->bytes);
    struct entry text;
    if (fatbin->linkage != FATBIN_TEXT || !entry_take(&entries, &text))
        return fatbin->bytes;
    return bytes_of(text.payload.data, bytes_find(text.payload, 0, bytes_of("", 1)));
}

static struct sidecar_hash hash_of(struct match *match) {
    struct bytes original = original_of(match->fatbin);
    if (!match->is_hashed)
        match->hash = sidecar_hash(original.data, original.size);
    match->is_hashed = true;
    return match->hash;
}

static bool add_cubin(struct matches *matches, struct match *match, struct stored_cubin cubin,
                      struct error *error) {
    FOR_EACH (known, &match->cubins) {
        if (!cubins_are_equal(known->note, cubin.note))
            continue;
        known->driver = MIN(known->driver, cubin.driver);
        return true;
    }
    return VECTOR_PUSH(matches->pool, error, &match->cubins, cubin);
}

static bool take_pack(struct matches *matches, const struct pack *pack, struct sidecar_hash key,
                      struct match *const *modules, struct error *error) {
    for (size_t place = 0; place < pack->module_count; place++) {
        const struct sidecar_module *row = &pack->modules[place];
        for (size_t i = 0; i < row->cubin_count; i++) {
            struct sidecar_cubin note = pack->cubins[row->first_cubin + i];
            unsigned driver = MAX(pack->driver, driver_for_cuda(note.ptxas_major));
            if (!add_cubin(matches, modules[place], (struct stored_cubin){note, driver, key, place},
                           error))
                return false;
        }
    }
    struct sidecar_stamp stamp = {pack->hash, pack->content->mapping.info, key};
    return !pack->driver || pack->content->bytes.size <= SIDECAR_ALWAYS_READ_SIZE ||
           VECTOR_PUSH(matches->pool, error, &matches->stamps, stamp);
}

/* A killed run leaves two packs for one driver, and so may two runs that no lock has parted. */
static bool are_untidy(const struct matches *matches, const struct packs *packs) {
    bool are = packs->damaged.count > 0;
    FOR_EACH (pack, &packs->sound) {
        are |= pack->driver && pack > packs->sound.items && pack[-1].driver == pack->driver;
        are |= matches->is_public && matches->sidecar->is_public && !file_is_public(pack->path);
    }
    return are;
}

static bool note_damage(struct matches *matches, const char *path, struct error *error) {
    const char *kept = pool_copy(matches->pool, bytes_of_text(path), error);
    return kept && VECTOR_PUSH(matches->pool, error, &matches->damaged, kept);
}

static bool look_up(struct matches *matches, struct sidecar_hash key, struct match *const *modules,
                    size_t count, bool *has_pack, bool *is_untidy, struct error *error) {
    struct packs packs;
    bool found = packs_open(matches->sidecar, key, count, &packs, error);
    FOR_EACH (pack, &packs.sound)
        found = found && take_pack(matches, pack, key, modules, error);
    FOR_EACH (path, &packs.damaged)
        found = found && note_damage(matches, *path, error);
    *has_pack = packs.sound.count > 0;
    *is_untidy |= are_untidy(matches, &packs);
    packs_close(&packs);
    return found;
}

struct own_wrapper {
    struct sidecar_wrapper wrapper;
    uint64_t slot; /* To search by. */
    struct match *match;
};

typedef VECTOR(struct own_wrapper) wrapper_list;

static int compare_slots(const void *a, const void *b) {
    return COMPARE(((const struct own_wrapper *)a)->slot, ((const struct own_wrapper *)b)->slot);
}

static bool list_wrappers(struct pool *pool, struct matches *matches, wrapper_list *wrappers,
                          struct error *error) {
    uint64_t base = matches->object->image_base;
    FOR_EACH (match, &matches->modules) {
        const struct fatbin *fatbin = match->fatbin;
        for (size_t i = 0; match->has_wrappers && i < fatbin->references.count; i++) {
            uint64_t slot = fatbin->references.items[i].site - base;
            struct own_wrapper own = {
                {slot, fatbin->address - base, fatbin->bytes.size}, slot, match};
            if (!VECTOR_PUSH(pool, error, wrappers, own))
                return false;
        }
    }
    VECTOR_SORT(wrappers, compare_slots);
    return true;
}

/* Leaves the fit without modules unless the binary has every wrapper of the shape. */
static bool try_shape(struct matches *matches, const wrapper_list *own, struct bytes shape,
                      struct fit *fit, struct error *error) {
    *fit = (struct fit){.shape = sidecar_hash(shape.data, shape.size).low};
    const size_t size = sizeof(struct sidecar_wrapper);
    for (size_t at = 0; at < shape.size; at += size) {
        size_t count = VECTOR_COUNT_UP_TO(own, slot, load64(shape.data + at));
        if (!count || memcmp(&own->items[count - 1].wrapper, shape.data + at, size) != 0) {
            fit->modules.count = 0;
            return true;
        }
        if (!VECTOR_PUSH(matches->pool, error, &fit->modules, own->items[count - 1].match))
            return false;
    }
    FOR_EACH (match, &fit->modules) {
        fit->key = sidecar_key_add(fit->key, hash_of(*match));
        fit->size += (*match)->fatbin->bytes.size;
    }
    return true;
}

static bool take_shape(struct matches *matches, const wrapper_list *own, struct bytes shape,
                       struct error *error) {
    struct fit fit;
    if (!try_shape(matches, own, shape, &fit, error))
        return false;
    FOR_EACH (known, &matches->fits) {
        if (known->shape == fit.shape)
            return true;
    }
    if (!fit.modules.count)
        return true;
    return look_up(matches, fit.key, fit.modules.items, fit.modules.count, &fit.has_pack,
                   &matches->wrappers_are_untidy, error) &&
           VECTOR_PUSH(matches->pool, error, &matches->fits, fit);
}

static bool take_shape_file(struct matches *matches, const wrapper_list *own, const char *path,
                            struct error *error) {
    const char *name = path_name(path);
    struct blob *content;
    uint64_t hash;
    if (!sidecar_read_number(name, &hash) || name[SIDECAR_NUMBER_DIGITS])
        return true;
    if (!matches->sidecar->files->read(matches->sidecar, path, &content, error))
        return false;
    if (!content)
        return true;
    bool taken = sidecar_shape_check(content->bytes.data, content->bytes.size, name)
                     ? take_shape(matches, own, content->bytes, error)
                     : note_damage(matches, path, error);
    blob_release(&content);
    return taken;
}

static bool find_wrapped(struct pool *pool, struct matches *matches, struct error *error) {
    const struct sidecar *sidecar = matches->sidecar;
    wrapper_list own = {0};
    string_list paths = {0};
    if (!list_wrappers(pool, matches, &own, error))
        return false;
    if (!own.count)
        return true;
    const char *inner =
        pool_format(pool, error, SIDECAR_LAYOUTS "/" SIDECAR_NUMBER, matches->layout);
    if (!inner || !sidecar_list(sidecar, pool, inner, &paths, error))
        return false;
    FOR_EACH (path, &paths) {
        if (!take_shape_file(matches, &own, *path, error))
            return false;
    }
    struct bytes layout = bytes_of(&matches->layout, sizeof matches->layout);
    for (const struct old_shape *old = table_get(&sidecar->old_shapes, layout); old;
         old = old->next) {
        if (!take_shape(matches, &own, old->wrappers, error))
            return false;
    }
    return true;
}

bool matches_find(struct matches *matches, struct error *error) {
    struct bytes table = matches->object->load_table;
    struct pool pool = {0};
    matches->layout = sidecar_layout(table.data, table.size);
    bool found = find_wrapped(&pool, matches, error);
    pool_free(&pool);
    FOR_EACH (match, &matches->modules) {
        bool has_pack;
        if (!found || match->has_wrappers)
            continue;
        hash_of(match);
        found = look_up(matches, match_key(match), &match, 1, &has_pack, &match->is_untidy, error);
    }
    return found;
}

bool matches_any(const struct matches *matches) {
    FOR_EACH (match, &matches->modules) {
        if (match->cubins.count)
            return true;
    }
    return false;
}

bool matches_are_untidy(const struct matches *matches) {
    FOR_EACH (match, &matches->modules) {
        if (match->is_untidy)
            return true;
    }
    return matches->wrappers_are_untidy;
}

bool stored_cubin_beats(const struct stored_cubin *a, const struct stored_cubin *b) {
    if (a->note.gpu != b->note.gpu)
        return a->note.gpu > b->note.gpu;
    if (a->note.suffix != b->note.suffix)
        return a->note.suffix < b->note.suffix;
    return sidecar_cubin_release(a->note) > sidecar_cubin_release(b->note);
}

const struct stored_cubin *match_pick(const struct match *match, unsigned gpu, unsigned driver) {
    const struct stored_cubin *best = NULL;
    FOR_EACH (cubin, &match->cubins) {
        if (!arch_sass_runs_on(cubin_arch(cubin->note), gpu) || (driver && cubin->driver > driver))
            continue;
        if (!best || stored_cubin_beats(cubin, best))
            best = cubin;
    }
    return best;
}

static bool holds(const struct pack *pack, const struct stored_cubin *cubin) {
    if (cubin->place >= pack->module_count)
        return false;
    const struct sidecar_module *row = &pack->modules[cubin->place];
    for (size_t i = 0; i < row->cubin_count; i++) {
        if (cubins_are_equal(pack->cubins[row->first_cubin + i], cubin->note))
            return true;
    }
    return false;
}

bool matches_read(const struct matches *matches, const struct stored_cubin *cubin,
                  struct packs *open, struct bytes *fatbin, struct error *error) {
    if (!open->sound.count && !packs_open(matches->sidecar, cubin->key, 0, open, error))
        return false;
    FOR_EACH (pack, &open->sound) {
        if (holds(pack, cubin)) {
            *fatbin = pack_fatbin(pack, cubin->place);
            return true;
        }
    }
    return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again",
                     "another run has changed the store meanwhile");
}

static struct packing packing_for(const struct matches *matches, const struct delivery *delivery,
                                  struct sidecar_hash key, size_t module_count) {
    return (struct packing){
        matches->sidecar, key, module_count, delivery->barrier, delivery->monitor, .modules = NULL};
}

static const struct module_order *order_for(const struct matches *matches,
                                            const struct delivery *delivery,
                                            const struct match *match) {
    return &delivery->order->items[match - matches->modules.items];
}

static bool store_one(struct matches *matches, const struct delivery *delivery,
                      const struct match *match, struct error *error) {
    struct packing packing = packing_for(matches, delivery, match_key(match), 1);
    bool stored =
        packing_open(&packing, error) &&
        packing_add(&packing, 0, order_for(matches, delivery, match), delivery->spool, error) &&
        packing_write(&packing, error);
    packing_close(&packing);
    return stored;
}

/* A migrated store has shapes with only some of a file's wrappers. */
static bool take_narrower(struct packing *packing, const struct fit *whole, const struct fit *part,
                          struct packs *packs, struct error *error) {
    if (!packs_open(packing->sidecar, part->key, part->modules.count, packs, error))
        return false;
    size_t place = 0;
    for (size_t i = 0; i < part->modules.count; i++) {
        while (place < whole->modules.count &&
               whole->modules.items[place] != part->modules.items[i])
            place++;
        FOR_EACH (pack, &packs->sound) {
            if (place < whole->modules.count && !packing_take(packing, place, pack, i, error))
                return false;
        }
        place++;
    }
    return true;
}

static bool pack_wrapped(struct pool *pool, struct matches *matches,
                         const struct delivery *delivery, const struct fit *whole,
                         struct error *error) {
    struct packs *others = POOL_NEW(pool, struct packs, matches->fits.count + 1, error);
    if (!others)
        return false;
    struct packing packing = packing_for(matches, delivery, whole->key, whole->modules.count);
    bool packed = packing_open(&packing, error);
    for (size_t i = 0; packed && i < matches->fits.count; i++) {
        if (matches->fits.items[i].shape != whole->shape)
            packed = take_narrower(&packing, whole, &matches->fits.items[i], &others[i], error);
    }
    for (size_t i = 0; packed && i < whole->modules.count; i++)
        packed = packing_add(&packing, i, order_for(matches, delivery, whole->modules.items[i]),
                             delivery->spool, error);
    packed = packed && packing_write(&packing, error);
    packing_close(&packing);
    for (size_t i = 0; i < matches->fits.count; i++)
        packs_close(&others[i]);
    return packed;
}

/* The shape comes last, since it leads a process to the packs. */
static bool store_wrapped(struct pool *pool, struct matches *matches,
                          const struct delivery *delivery, struct error *error) {
    wrapper_list own = {0};
    struct buffer shape = {.pool = pool, .error = error};
    struct fit whole;
    if (!list_wrappers(pool, matches, &own, error))
        return false;
    FOR_EACH (each, &own)
        buffer_append(&shape, bytes_of(&each->wrapper, sizeof each->wrapper));
    if (shape.failed || !try_shape(matches, &own, buffer_bytes(&shape), &whole, error))
        return false;
    if (!pack_wrapped(pool, matches, delivery, &whole, error) ||
        !packing_put_shape(matches->sidecar, matches->layout, buffer_bytes(&shape), error))
        return false;
    whole.has_pack = true;
    matches->fits.count = 0;
    return VECTOR_PUSH(matches->pool, error, &matches->fits, whole);
}

bool matches_store(struct matches *matches, const struct delivery *delivery, struct error *error) {
    bool stores_wrapped = matches->wrappers_are_untidy;
    FOR_EACH (match, &matches->modules) {
        bool gains = order_for(matches, delivery, match)->cubins.count > 0;
        if (match->has_wrappers)
            stores_wrapped |= gains;
        else if ((gains || match->is_untidy) && !store_one(matches, delivery, match, error))
            return false;
    }
    struct pool pool = {0};
    bool stored = !stores_wrapped || store_wrapped(&pool, matches, delivery, error);
    pool_free(&pool);
    return stored;
}
