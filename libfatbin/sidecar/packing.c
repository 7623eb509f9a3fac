#include "sidecar/packing.h"

#include "base/stream.h"
#include "base/text.h"
#include "fatbin/faults.h"
#include "rewrite/apply.h"

struct packed_cubin {
    struct sidecar_cubin note;
    struct added_entry entry;
};

struct packed_module {
    struct bytes base; /* The header and the original's entries. */
    const struct module_order *order;
    VECTOR(struct packed_cubin) cubins; /* One for each architecture and CUDA major. */
};

static bool take_same_place(struct sidecar_cubin a, struct sidecar_cubin b) {
    return sidecar_cubin_arch(a) == sidecar_cubin_arch(b) && a.ptxas_major == b.ptxas_major;
}

static bool put_cubin(struct packing *packing, struct packed_module *module,
                      struct packed_cubin cubin, bool is_new, struct error *error) {
    FOR_EACH (old, &module->cubins) {
        if (!take_same_place(old->note, cubin.note))
            continue;
        if (is_new || sidecar_cubin_release(cubin.note) > sidecar_cubin_release(old->note))
            *old = cubin;
        return true;
    }
    return VECTOR_PUSH(&packing->own.pool, error, &module->cubins, cubin);
}

bool packing_take(struct packing *packing, size_t place, const struct pack *pack, size_t its_place,
                  struct error *error) {
    struct packed_module *module = &packing->modules[place];
    const struct sidecar_module *row = &pack->modules[its_place];
    struct bytes fatbin = pack_fatbin(pack, its_place);
    if (!row->cubin_count)
        return true;
    uint64_t offset = sidecar_cubins_offset(fatbin.data, fatbin.size, row->cubin_count);
    if (!module->base.size)
        module->base = bytes_of(fatbin.data, offset);
    for (size_t i = 0; i < row->cubin_count; i++) {
        struct bytes entry = bytes_from(fatbin, offset);
        entry.size = sidecar_entry_size(entry.data, entry.size);
        offset += entry.size;
        struct sidecar_cubin note = pack->cubins[row->first_cubin + i];
        if (!put_cubin(packing, module, (struct packed_cubin){note, {cubin_arch(note), {entry}}},
                       false, error))
            return false;
    }
    return true;
}

/* Code that one file has made public stays so, and private code keeps its readers. */
static void take_permissions(struct packing *packing, const struct pack *pack) {
    if (packing->barrier.path)
        packing->barrier = file_barrier(pack->path, SECRET_CONTENT);
}

bool packing_open(struct packing *packing, struct error *error) {
    if (!packs_open(packing->sidecar, packing->key, packing->module_count, &packing->own, error))
        return false;
    packing->modules =
        POOL_NEW(&packing->own.pool, struct packed_module, packing->module_count, error);
    if (!packing->modules)
        return false;
    FOR_EACH (pack, &packing->own.sound) {
        take_permissions(packing, pack);
        for (size_t i = 0; i < packing->module_count; i++) {
            if (!packing_take(packing, i, pack, i, error))
                return false;
        }
    }
    return true;
}

void packing_close(struct packing *packing) {
    packs_close(&packing->own);
}

/* A faulty cubin of an older major stays for the drivers that load no other, unless the GPU would
 * pick it over the new one. */
static bool is_displaced(struct sidecar_cubin old, const struct new_cubin *cubin) {
    struct arch arch = cubin_arch(old);
    if (arch_compare(arch, cubin->replaced) != 0 || !ptxas_fault(cubin_ptxas(old), arch))
        return false;
    return old.ptxas_major >= cubin->job->ptxas->version.major ||
           arch_compare(arch, cubin->job->target) != 0;
}

static void drop_displaced(struct packed_module *module, const struct new_cubin *cubin) {
    size_t count = 0;
    FOR_EACH (old, &module->cubins) {
        if (!is_displaced(old->note, cubin))
            module->cubins.items[count++] = *old;
    }
    module->cubins.count = count;
}

bool packing_add(struct packing *packing, size_t place, const struct module_order *order,
                 const struct spool *spool, struct error *error) {
    struct packed_module *module = &packing->modules[place];
    module->order = order;
    if (!module->base.size)
        module->base = order->fatbin->bytes;
    FOR_EACH (each, &order->cubins)
        drop_displaced(module, each);
    FOR_EACH (each, &order->cubins) {
        const struct job *job = each->job;
        struct packed_cubin cubin = {.note = cubin_note(job->target, job->ptxas->version)};
        if (!order_is_first(order, each))
            continue;
        if (!patch_make_entry(&packing->own.pool, spool, job, &cubin.entry, error) ||
            !put_cubin(packing, module, cubin, true, error))
            return false;
    }
    return true;
}

static int compare_cubins(const void *a, const void *b) {
    const struct packed_cubin *first = a;
    const struct packed_cubin *second = b;
    int order = arch_compare(first->entry.arch, second->entry.arch);
    return order ? order : COMPARE(second->note.ptxas_major, first->note.ptxas_major);
}

/* One pack, in parts. */
struct layout_of_pack {
    struct pool *pool;
    struct error *error;
    unsigned major;
    struct sidecar_module *rows;
    VECTOR(struct sidecar_cubin) notes;
    bytes_list parts;
    uint64_t size; /* Of the parts. */
    struct table rows_by_content;
};

static bool add_part(struct layout_of_pack *layout, struct bytes part) {
    layout->size += part.size;
    return !part.size || VECTOR_PUSH(layout->pool, layout->error, &layout->parts, part);
}

static bool is_replaced(const struct module_order *order, const struct entry *entry) {
    FOR_EACH (cubin, &order->cubins) {
        if (entry->kind == ENTRY_CUBIN && arch_compare(cubin->job->target, entry->arch) == 0)
            return true;
    }
    return order_replaces(order, entry);
}

/* The original's entries stay in their order, and our cubins follow them by architecture. */
static bool add_entries(struct layout_of_pack *layout, const struct packed_module *module,
                        struct sidecar_module *row) {
    struct entry_cursor entries = entries_of(module->base);
    for (struct entry entry; entry_take_stored(&entries, &entry);) {
        if (!(module->order && is_replaced(module->order, &entry)) &&
            !add_part(layout, entry.whole))
            return false;
    }
    uint32_t last = 0;
    FOR_EACH (cubin, &module->cubins) {
        if (cubin->note.ptxas_major > layout->major || sidecar_cubin_arch(cubin->note) == last)
            continue;
        last = sidecar_cubin_arch(cubin->note);
        row->cubin_count++;
        if (!VECTOR_PUSH(layout->pool, layout->error, &layout->notes, cubin->note))
            return false;
        for (size_t i = 0; i < COUNT_OF(cubin->entry.parts); i++) {
            if (!add_part(layout, cubin->entry.parts[i]))
                return false;
        }
    }
    return true;
}

/* Sets *equal if an earlier row has the fatbin whose parts start here. The hash must not depend on
 * how the entries are cut into parts, so they are joined. */
static bool find_equal(struct layout_of_pack *layout, size_t first_part,
                       const struct sidecar_module *row, const struct sidecar_module **equal) {
    struct pool scratch = {0};
    struct buffer whole = {.pool = &scratch, .error = layout->error};
    for (size_t i = first_part; i < layout->parts.count; i++)
        buffer_append(&whole, layout->parts.items[i]);
    struct sidecar_hash hash = sidecar_hash(whole.content.items, whole.content.count);
    pool_free(&scratch);
    const char *key = pool_copy(layout->pool, bytes_of(&hash, sizeof hash), layout->error);
    if (whole.failed || !key)
        return false;
    *equal = table_get(&layout->rows_by_content, bytes_of(key, sizeof hash));
    return *equal || table_put(layout->pool, &layout->rows_by_content, bytes_of(key, sizeof hash),
                               row, layout->error);
}

static bool has_cubin(const struct packed_module *module, unsigned major) {
    FOR_EACH (cubin, &module->cubins) {
        if (cubin->note.ptxas_major <= major)
            return true;
    }
    return false;
}

/* Its offset counts from the end of the index at first. Equal modules share one fatbin. */
static bool add_module(struct layout_of_pack *layout, const struct packed_module *module,
                       struct sidecar_module *row) {
    if (!has_cubin(module, layout->major))
        return true;
    size_t first_part = layout->parts.count;
    uint8_t *header = POOL_NEW(layout->pool, uint8_t, FATBIN_HEADER_SIZE, layout->error);
    *row = (struct sidecar_module){layout->size, .first_cubin = (uint32_t)layout->notes.count};
    if (!header || !add_part(layout, bytes_of(header, FATBIN_HEADER_SIZE)) ||
        !add_entries(layout, module, row))
        return false;
    row->size = layout->size - row->offset;
    if (row->size > FATBIN_SIZE_LIMIT)
        return FAIL_WITH(layout->error, FATBIN_ERROR_UNSUPPORTED, "add fewer architectures",
                         "a module would pass 2 GiB");
    fatbin_build_header(header, row->size - FATBIN_HEADER_SIZE);
    const struct sidecar_module *equal;
    if (!find_equal(layout, first_part, row, &equal))
        return false;
    if (!equal)
        return add_part(layout, bytes_of(NULL, -row->size % SIDECAR_ALIGNMENT));
    layout->parts.count = first_part;
    layout->size = row->offset;
    row->offset = equal->offset;
    return true;
}

static bool fill(const struct packing *packing, struct layout_of_pack *layout,
                 struct draft *draft) {
    size_t count = packing->module_count;
    layout->rows = POOL_NEW(layout->pool, struct sidecar_module, count, layout->error);
    if (!layout->rows)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!add_module(layout, &packing->modules[i], &layout->rows[i]))
            return false;
    }
    struct sidecar_pack head = {{0}, packing->key, count, layout->notes.count};
    struct bytes rows = bytes_of(layout->rows, count * sizeof *layout->rows);
    struct bytes notes =
        bytes_of(layout->notes.items, layout->notes.count * sizeof *layout->notes.items);
    memcpy(head.magic, SIDECAR_PACK_MAGIC, sizeof head.magic);
    for (size_t i = 0; i < count; i++)
        layout->rows[i].offset += align_up(sizeof head + rows.size + notes.size, SIDECAR_ALIGNMENT);
    struct buffer index = {.pool = layout->pool, .error = layout->error};
    buffer_append(&index, bytes_of(&head, sizeof head));
    buffer_append(&index, rows);
    buffer_append(&index, notes);
    buffer_pad(&index, SIDECAR_ALIGNMENT);
    if (index.failed || !draft_append(draft, buffer_bytes(&index), layout->error))
        return false;
    FOR_EACH (part, &layout->parts) {
        if (!stream_append(draft, *part, packing->monitor, layout->error))
            return false;
    }
    return true;
}

static bool read_back(const struct packing *packing, struct draft *draft, struct pack *pack,
                      struct error *error) {
    struct blob *written = blob_of_draft(draft, error);
    if (!written)
        return false;
    bool is_sound = pack_read(pack, written, packing->key);
    pack->hash = sidecar_hash(written->bytes.data, written->bytes.size).low;
    blob_release(&written);
    return is_sound || FAIL_DAMAGED(error, "its pack in the store does not read back") ||
           error_blame_output(error);
}

/* One that has to be opened to all is not replaced, since Windows refuses that while it is mapped.
 */
static bool suits(const struct packing *packing, const char *path) {
    bool is_for_all = packing->sidecar->is_public && !packing->barrier.path;
    return file_may_be_read(path) && (!is_for_all || file_is_public(path));
}

static const char *name_pack(struct packing *packing, const struct pack *pack,
                             struct error *error) {
    struct pool *pool = &packing->own.pool;
    const char *directory = packs_directory(pool, packing->sidecar, packing->key, error);
    const char *stem = directory ? pool_format(pool, error, "%s/" SIDECAR_PACK_NAME, directory,
                                               pack->driver, pack->hash)
                                 : NULL;
    for (; stem; stem = pool_format(pool, error, "%s~", stem)) {
        const char *path = pool_format(pool, error, "%s" SIDECAR_PACK_ENDING, stem);
        if (!path || packing->sidecar->is_in_image)
            return path;
        enum file_kind kind = file_link_info(path).kind;
        if (kind == FILE_MISSING || (kind == FILE_REGULAR && suits(packing, path)))
            return path;
    }
    return NULL;
}

static bool is_there(const struct packing *packing, const char *path) {
    FOR_EACH (old, &packing->own.sound) {
        if (strcmp(old->path, path) == 0)
            return true;
    }
    return false;
}

static bool publish(struct packing *packing, struct draft *draft, struct pack *pack,
                    struct error *error) {
    struct sidecar *sidecar = packing->sidecar;
    bool is_large = draft_size(draft) > SIDECAR_ALWAYS_READ_SIZE;
    if (!read_back(packing, draft, pack, error) || !(pack->path = name_pack(packing, pack, error)))
        return false;
    if (is_there(packing, pack->path))
        return true;
    struct new_file file = {pack->path, .must_last = is_large || packing->own.sound.count};
    if (!sidecar->files->publish(sidecar, draft, file, error))
        return false;
    return !is_large ||
           sidecar_stamp(sidecar,
                         (struct sidecar_stamp){pack->hash, file_info(pack->path), packing->key},
                         error);
}

static bool write_pack(struct packing *packing, unsigned major, struct table *written,
                       struct error *error) {
    struct pool pool = {0};
    struct layout_of_pack layout = {&pool, error, major, .rows = NULL};
    struct pack pack = {.driver = driver_for_cuda(major)};
    struct draft *draft = packing->sidecar->files->begin(packing->sidecar, error);
    bool is_written = draft && draft_restrict(draft, packing->barrier, error) &&
                      fill(packing, &layout, draft) && publish(packing, draft, &pack, error);
    draft_close(draft);
    pool_free(&pool);
    return is_written && table_put_text(&packing->own.pool, written, pack.path, packing, error);
}

/* An entry of version 1 has other keys too, and goes once all are migrated. */
static bool remove_earlier(struct packing *packing, const struct table *written,
                           struct error *error) {
    string_list paths = packing->own.damaged;
    FOR_EACH (pack, &packing->own.sound) {
        blob_release(&pack->content);
        if (!VECTOR_PUSH(&packing->own.pool, error, &paths, pack->path))
            return false;
    }
    FOR_EACH (path, &paths) {
        if (!text_ends_with(*path, SIDECAR_PACK_ENDING) || table_get_text(written, *path))
            continue;
        if (!packing->sidecar->files->remove(packing->sidecar, *path, error))
            return false;
    }
    return true;
}

bool packing_write(struct packing *packing, struct error *error) {
    bool has_major[UINT8_MAX + 1] = {false};
    struct table written = {0};
    for (size_t i = 0; i < packing->module_count; i++) {
        VECTOR_SORT(&packing->modules[i].cubins, compare_cubins);
        FOR_EACH (cubin, &packing->modules[i].cubins)
            has_major[cubin->note.ptxas_major] = true;
    }
    for (unsigned major = 0; major < COUNT_OF(has_major); major++) {
        if (has_major[major] && !write_pack(packing, major, &written, error))
            return false;
    }
    return remove_earlier(packing, &written, error);
}

bool packing_put_shape(struct sidecar *sidecar, uint64_t layout, struct bytes wrappers,
                       struct error *error) {
    struct pool pool = {0};
    const char *path =
        pool_format(&pool, error, "%s/" SIDECAR_LAYOUTS "/" SIDECAR_NUMBER "/" SIDECAR_NUMBER,
                    sidecar->path, layout, sidecar_hash(wrappers.data, wrappers.size).low);
    bool is_put = sidecar_put(sidecar, (struct new_file){.path = path}, wrappers, error);
    pool_free(&pool);
    return is_put;
}
