#include "sidecar/packs.h"

#include "base/path.h"
#include "fatbin/fatbin.h"
#include "sidecar/entries.h"

/* A pack may be replaced between the listing and the reading, and then again. */
enum {
    LISTING_LIMIT = 4
};

const char *packs_directory(struct pool *pool, const struct sidecar *sidecar,
                            struct sidecar_hash key, struct error *error) {
    struct sidecar_key_text text = sidecar_key_text(key);
    return pool_format(pool, error, SIDECAR_PACKS_OF_KEY, sidecar->path, text.text, text.text);
}

bool packs_list_directories(const struct sidecar *sidecar, struct pool *pool, string_list *paths,
                            struct error *error) {
    string_list groups = {0};
    if (!sidecar_list(sidecar, pool, SIDECAR_PACKS, &groups, error))
        return false;
    FOR_EACH (group, &groups) {
        string_list all = {0};
        if (!sidecar->files->list(sidecar, pool, *group, &all, error))
            return false;
        FOR_EACH (path, &all) {
            struct sidecar_hash key;
            bool is_key =
                sidecar_read_key(path_name(*path), &key) && !path_name(*path)[SIDECAR_KEY_DIGITS];
            if (is_key && !VECTOR_PUSH(pool, error, paths, *path))
                return false;
        }
    }
    return true;
}

static bool has_sound_fatbins(const struct pack *pack) {
    for (size_t i = 0; i < pack->module_count; i++) {
        struct bytes stored = pack_fatbin(pack, i);
        struct bytes fatbin;
        struct error ignored;
        if (!pack->modules[i].cubin_count)
            continue;
        if (!fatbin_parse(stored, &fatbin, &ignored) || fatbin.size != stored.size ||
            !sidecar_cubins_offset(stored.data, stored.size, pack->modules[i].cubin_count))
            return false;
    }
    return true;
}

bool pack_read(struct pack *pack, struct blob *content, struct sidecar_hash key) {
    const struct sidecar_pack *index =
        sidecar_pack_check(content->bytes.data, content->bytes.size, key);
    pack->content = content;
    if (!index)
        return false;
    pack->module_count = index->module_count;
    pack->modules = sidecar_modules(index);
    pack->cubins = sidecar_cubins(index);
    return has_sound_fatbins(pack);
}

bool pack_list_cubins(struct bytes content, const struct sidecar_cubin **cubins, size_t *count) {
    const struct sidecar_pack *index = (const void *)content.data;
    if (content.size < sizeof *index || !sidecar_pack_check(index, content.size, index->key))
        return entry_list_cubins(content, cubins, count);
    *cubins = sidecar_cubins(index);
    *count = index->cubin_count;
    return true;
}

/* Takes its content over. */
static bool add(struct packs *packs, struct pack pack, bool is_sound, struct error *error) {
    if (is_sound && VECTOR_PUSH(&packs->pool, error, &packs->sound, pack))
        return true;
    blob_release(&pack.content);
    return !is_sound && VECTOR_PUSH(&packs->pool, error, &packs->damaged, pack.path);
}

static bool add_listed(const struct sidecar *sidecar, struct sidecar_hash key, size_t module_count,
                       struct packs *packs, bool *missed_one, struct error *error) {
    string_list paths = {0};
    const char *directory = packs_directory(&packs->pool, sidecar, key, error);
    if (!directory || !sidecar->files->list(sidecar, &packs->pool, directory, &paths, error))
        return false;
    FOR_EACH (path, &paths) {
        struct pack pack = {.path = *path};
        struct blob *content;
        if (!sidecar_read_pack_name(path_name(*path), &pack.driver, &pack.hash))
            continue;
        if (!sidecar->files->read(sidecar, *path, &content, error))
            return false;
        *missed_one |= !content;
        if (!content)
            continue;
        bool is_sound = pack_read(&pack, content, key) &&
                        (!module_count || pack.module_count == module_count) &&
                        sidecar_hash(content->bytes.data, content->bytes.size).low == pack.hash;
        if (!add(packs, pack, is_sound, error))
            return false;
    }
    return true;
}

static bool has_true_checksums(const struct pack *pack, const struct old_pack *old) {
    for (size_t i = 0; i < pack->module_count; i++) {
        struct bytes fatbin;
        if (!bytes_slice(pack->content->bytes, pack->modules[i].offset, pack->modules[i].size,
                         &fatbin) ||
            sidecar_hash(fatbin.data, fatbin.size).low != old->checksums[i])
            return false;
    }
    return true;
}

static bool add_old(const struct sidecar *sidecar, struct sidecar_hash key, size_t module_count,
                    struct packs *packs, struct error *error) {
    const struct old_pack *old = table_get(&sidecar->old_packs, bytes_of(&key, sizeof key));
    for (; old; old = old->next) {
        struct pack pack = {old->entry->path, .module_count = old->module_count,
                            .modules = old->modules, .cubins = old->entry->cubins.items};
        if (module_count && pack.module_count != module_count)
            continue;
        if (!sidecar->files->read(sidecar, pack.path, &pack.content, error))
            return false;
        if (pack.content &&
            !add(packs, pack, has_true_checksums(&pack, old) && has_sound_fatbins(&pack), error))
            return false;
    }
    return true;
}

bool packs_open(const struct sidecar *sidecar, struct sidecar_hash key, size_t module_count,
                struct packs *packs, struct error *error) {
    *packs = (struct packs){0};
    bool missed_one = true;
    for (size_t i = 0; missed_one && i < LISTING_LIMIT; i++) {
        packs_close(packs);
        missed_one = false;
        if (!add_listed(sidecar, key, module_count, packs, &missed_one, error))
            return false;
    }
    return add_old(sidecar, key, module_count, packs, error);
}

void packs_close(struct packs *packs) {
    FOR_EACH (pack, &packs->sound)
        blob_release(&pack->content);
    pool_free(&packs->pool);
    *packs = (struct packs){0};
}
