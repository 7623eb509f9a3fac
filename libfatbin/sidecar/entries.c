#include "sidecar/entries.h"

#include "base/path.h"
#include "base/text.h"

#define MAGIC "FPSIDEC1"
#define ENDING ".entry"

enum {
    NAME_LENGTH = 2 * SIDECAR_NUMBER_DIGITS + 1 + sizeof ENDING - 1
};

/* The rows follow it, then the cubins, then the path. Together they are the index. */
struct header {
    char magic[8];
    uint64_t checksum; /* Of the rest of the index. */
    uint64_t size;
    uint64_t layout;
    uint64_t row_count;
    uint64_t cubin_count;
    uint64_t path_size; /* With a NUL. */
};

struct row {
    uint64_t original_size;
    struct sidecar_hash original;
    uint64_t head;
    uint64_t slot; /* 0 if it has no wrapper. */
    uint64_t address;
    uint64_t offset;
    uint64_t size;
    uint64_t checksum;
    uint32_t first_cubin;
    uint32_t cubin_count;
};

static bool starts_with_name(const char *name) {
    uint64_t number;
    return sidecar_read_number(name, &number) && name[SIDECAR_NUMBER_DIGITS] == '-' &&
           sidecar_read_number(name + SIDECAR_NUMBER_DIGITS + 1, &number) &&
           text_starts_with(name + NAME_LENGTH - strlen(ENDING), ENDING);
}

static const struct row *rows_of(const struct header *header) {
    return (const struct row *)(header + 1);
}

static const struct sidecar_cubin *cubins_of(const struct header *header) {
    return (const struct sidecar_cubin *)(rows_of(header) + header->row_count);
}

static const char *source_of(const struct header *header) {
    return (const char *)(cubins_of(header) + header->cubin_count);
}

static bool rows_fit(const struct header *header) {
    for (const struct row *row = rows_of(header); row < rows_of(header) + header->row_count;
         row++) {
        if (row->offset > header->size || row->size > header->size - row->offset ||
            (uint64_t)row->first_cubin + row->cubin_count > header->cubin_count)
            return false;
    }
    return true;
}

/* NULL unless its index is whole. */
static const struct header *check(struct bytes content) {
    const struct header *header = (const void *)content.data;
    if (content.size < sizeof *header || !bytes_start_with(content, bytes_of_text(MAGIC)))
        return NULL;
    if (header->size != content.size || header->row_count > content.size ||
        header->cubin_count > content.size || header->path_size > content.size)
        return NULL;
    uint64_t end = sizeof *header + header->row_count * sizeof(struct row) +
                   header->cubin_count * sizeof(struct sidecar_cubin) + header->path_size;
    size_t start = offsetof(struct header, size);
    if (!header->path_size || end > content.size || content.data[end - 1])
        return NULL;
    bool is_whole = sidecar_hash(content.data + start, end - start).low == header->checksum;
    return is_whole && rows_fit(header) ? header : NULL;
}

bool entry_list_cubins(struct bytes content, const struct sidecar_cubin **cubins, size_t *count) {
    const struct header *header = check(content);
    if (!header)
        return false;
    *cubins = cubins_of(header);
    *count = header->cubin_count;
    return true;
}

static bool add_pack(struct sidecar *sidecar, struct old_entry *entry, const struct row *rows,
                     size_t count, struct error *error) {
    struct pool *pool = sidecar->pool;
    struct old_pack *pack = POOL_NEW(pool, struct old_pack, 1, error);
    struct sidecar_module *modules = POOL_NEW(pool, struct sidecar_module, count, error);
    uint64_t *checksums = POOL_NEW(pool, uint64_t, count, error);
    if (!pack || !modules || !checksums)
        return false;
    *pack = (struct old_pack){NULL, entry, {0}, count, modules, checksums};
    for (size_t i = 0; i < count; i++) {
        pack->key = sidecar_key_add(pack->key, rows[i].original);
        modules[i] = (struct sidecar_module){rows[i].offset, rows[i].size, rows[i].first_cubin,
                                             rows[i].cubin_count};
        checksums[i] = rows[i].checksum;
    }
    struct bytes key = bytes_of(&pack->key, sizeof pack->key);
    pack->next = table_get(&sidecar->old_packs, key);
    return table_put(pool, &sidecar->old_packs, key, pack, error) &&
           VECTOR_PUSH(pool, error, &entry->packs, pack);
}

static bool add_shape(struct sidecar *sidecar, struct old_entry *entry, uint64_t layout,
                      const struct row *rows, size_t count, struct error *error) {
    struct old_shape *shape = POOL_NEW(sidecar->pool, struct old_shape, 1, error);
    struct sidecar_wrapper *wrappers =
        POOL_NEW(sidecar->pool, struct sidecar_wrapper, count, error);
    if (!shape || !wrappers)
        return false;
    for (size_t i = 0; i < count; i++)
        wrappers[i] =
            (struct sidecar_wrapper){rows[i].slot, rows[i].address, rows[i].original_size};
    *shape = (struct old_shape){NULL, layout, bytes_of(wrappers, count * sizeof *wrappers)};
    entry->shape = shape;
    struct bytes key = bytes_of(&shape->layout, sizeof shape->layout);
    shape->next = table_get(&sidecar->old_shapes, key);
    return table_put(sidecar->pool, &sidecar->old_shapes, key, shape, error);
}

static int compare_slots(const void *a, const void *b) {
    return COMPARE(((const struct row *)a)->slot, ((const struct row *)b)->slot);
}

/* `rows` is a copy, which it sorts. */
static bool add_rows(struct sidecar *sidecar, struct old_entry *entry, const struct header *header,
                     struct row *rows, struct error *error) {
    size_t count = header->row_count;
    sort_items(rows, count, sizeof *rows, compare_slots);
    for (; count && !rows->slot; rows++, count--) {
        if (!add_pack(sidecar, entry, rows, 1, error))
            return false;
    }
    return !count || (add_pack(sidecar, entry, rows, count, error) &&
                      add_shape(sidecar, entry, header->layout, rows, count, error));
}

static bool take_index(struct sidecar *sidecar, struct old_entry *entry,
                       const struct header *header, struct error *error) {
    struct pool *pool = sidecar->pool;
    const char *source = source_of(header);
    entry->source = pool_format(pool, error, "%s", source);
    if (!entry->source || !VECTOR_RESERVE(pool, error, &entry->cubins, header->cubin_count + 1))
        return false;
    entry->cubins.count = header->cubin_count;
    memcpy(entry->cubins.items, cubins_of(header),
           header->cubin_count * sizeof *entry->cubins.items);
    struct row *rows =
        (void *)pool_copy(pool, bytes_of(rows_of(header), header->row_count * sizeof *rows), error);
    bool taken = rows && add_rows(sidecar, entry, header, rows, error);
    pool_release(pool, rows);
    return taken;
}

static bool add_entry(struct sidecar *sidecar, const char *path, struct error *error) {
    struct blob *content;
    if (!sidecar->files->read(sidecar, path, &content, error))
        return false;
    if (!content)
        return true;
    const struct header *header = check(content->bytes);
    struct old_entry *entry = POOL_NEW(sidecar->pool, struct old_entry, 1, error);
    bool added = entry && VECTOR_PUSH(sidecar->pool, error, &sidecar->entries, entry);
    if (added) {
        entry->path = pool_copy(sidecar->pool, bytes_of_text(path), error);
        entry->is_damaged = !header;
        added = entry->path && (!header || take_index(sidecar, entry, header, error));
    }
    blob_release(&content);
    return added;
}

bool entries_read(struct sidecar *sidecar, struct error *error) {
    struct pool pool = {0};
    string_list paths = {0};
    bool is_read = sidecar->files->list(sidecar, &pool, sidecar->path, &paths, error);
    FOR_EACH (path, &paths) {
        const char *name = path_name(*path);
        if (is_read && starts_with_name(name) && !name[NAME_LENGTH])
            is_read = add_entry(sidecar, *path, error);
    }
    sidecar->is_used |= sidecar->entries.count > 0;
    pool_free(&pool);
    return is_read;
}

/* A stamp is empty, and has its entry's name and then numbers. */
static bool remove_if_stamp(struct sidecar *sidecar, const char *path, struct error *error) {
    const char *name = path_name(path);
    if (!starts_with_name(name) || name[NAME_LENGTH] != '.')
        return true;
    const char *numbers = name + NAME_LENGTH + 1;
    if (!strchr(numbers, '-') || numbers[strspn(numbers, "0123456789-")])
        return true;
    struct blob *content;
    if (!sidecar->files->read(sidecar, path, &content, error))
        return false;
    bool is_empty = content && !content->bytes.size;
    blob_release(&content);
    return !is_empty || sidecar->files->remove(sidecar, path, error);
}

bool entries_remove(struct sidecar *sidecar, struct error *error) {
    struct pool pool = {0};
    string_list paths = {0};
    bool removed = sidecar->files->list(sidecar, &pool, sidecar->path, &paths, error);
    FOR_EACH (path, &paths)
        removed = removed && remove_if_stamp(sidecar, *path, error);
    pool_free(&pool);
    FOR_EACH (entry, &sidecar->entries)
        removed = removed && sidecar->files->remove(sidecar, (*entry)->path, error);
    sidecar->entries.count = 0;
    sidecar->old_packs = sidecar->old_shapes = (struct table){0};
    return removed;
}
