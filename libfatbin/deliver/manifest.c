#include "deliver/manifest.h"

#include "base/mount.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/records/installation.h"
#include "sidecar/entries.h"
#include "tree/nvidia.h"

#include <stdlib.h>

#define VERSION "2"

const char *stored_shape(struct pool *pool, uint64_t layout, uint64_t shape, struct error *error) {
    return pool_format(pool, error, SIDECAR_NUMBER "/" SIDECAR_NUMBER, layout, shape);
}

const char *stored_key(struct pool *pool, struct sidecar_hash key, struct error *error) {
    return pool_copy(pool, bytes_of_text(sidecar_key_text(key).text), error);
}

static int compare_cubins(const void *a, const void *b) {
    const struct sidecar_cubin *first = a;
    const struct sidecar_cubin *second = b;
    int order = COMPARE(sidecar_cubin_arch(*first), sidecar_cubin_arch(*second));
    return order ? order : COMPARE(sidecar_cubin_release(*first), sidecar_cubin_release(*second));
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const struct stored_file *)a)->path, ((const struct stored_file *)b)->path);
}

/* Gives the new count. */
static size_t sort_as_set(void *items, size_t count, size_t size,
                          int (*compare)(const void *, const void *)) {
    size_t kept = 0;
    sort_items(items, count, size, compare);
    for (size_t i = 0; i < count; i++) {
        const char *item = (const char *)items + i * size;
        if (!kept || compare((const char *)items + (kept - 1) * size, item) != 0)
            memmove((char *)items + kept++ * size, item, size);
    }
    return kept;
}

static void tidy_texts(string_list *texts) {
    texts->count =
        sort_as_set((void *)texts->items, texts->count, sizeof *texts->items, compare_strings);
}

static bool add_texts(struct pool *pool, string_list *texts, const string_list *more,
                      struct error *error) {
    FOR_EACH (text, more) {
        if (!VECTOR_PUSH(pool, error, texts, *text))
            return false;
    }
    return true;
}

bool stored_file_join(struct pool *pool, struct stored_file *file, const struct stored_file *more,
                      struct error *error) {
    FOR_EACH (cubin, &more->cubins) {
        if (!VECTOR_PUSH(pool, error, &file->cubins, *cubin))
            return false;
    }
    return add_texts(pool, &file->shapes, &more->shapes, error) &&
           add_texts(pool, &file->keys, &more->keys, error);
}

bool manifest_tidy(struct pool *pool, struct manifest *manifest, struct error *error) {
    struct stored_file *files = manifest->files.items;
    size_t count = 0;
    VECTOR_SORT(&manifest->files, compare_files);
    FOR_EACH (file, &manifest->files) {
        if (!count || compare_files(&files[count - 1], file) != 0)
            files[count++] = *file;
        else if (!stored_file_join(pool, &files[count - 1], file, error))
            return false;
    }
    manifest->files.count = count;
    FOR_EACH (file, &manifest->files) {
        file->cubins.count = sort_as_set(file->cubins.items, file->cubins.count,
                                         sizeof *file->cubins.items, compare_cubins);
        tidy_texts(&file->shapes);
        tidy_texts(&file->keys);
    }
    return true;
}

struct stored_file *manifest_find(const struct manifest *manifest, const char *path) {
    if (!manifest->files.count)
        return NULL;
    return bsearch(&(struct stored_file){.path = path}, manifest->files.items,
                   manifest->files.count, sizeof(struct stored_file), compare_files);
}

static bool has_all(const string_list *texts, const string_list *others) {
    size_t found = 0;
    FOR_EACH (text, texts)
        found += found < others->count && strcmp(*text, others->items[found]) == 0;
    return found == others->count;
}

bool stored_file_has_keys_of(const struct stored_file *file, const struct stored_file *other) {
    return has_all(&file->keys, &other->keys) && has_all(&file->shapes, &other->shapes);
}

bool stored_files_need_the_same(const struct stored_file *a, const struct stored_file *b) {
    size_t size = sizeof *a->cubins.items;
    return stored_file_has_keys_of(a, b) && stored_file_has_keys_of(b, a) &&
           bytes_equal(bytes_of(a->cubins.items, a->cubins.count * size),
                       bytes_of(b->cubins.items, b->cubins.count * size));
}

unsigned stored_file_driver(const struct stored_file *file) {
    unsigned driver = 0;
    FOR_EACH (cubin, &file->cubins)
        driver =
            MAX(driver, MAX(driver_for_cuda(cubin->ptxas_major), arch_first_driver(cubin->gpu)));
    return driver;
}

const char *manifest_root_path(const struct sidecar *store, const struct manifest *manifest) {
    return strcmp(manifest->root, OWN_ROOT) == 0 ? store->root : manifest->root;
}

const char *manifest_file_path(struct pool *pool, const struct sidecar *store,
                               const struct manifest *manifest, const struct stored_file *file,
                               struct error *error) {
    const char *root = manifest_root_path(store, manifest);
    if (path_root_length(file->path) || !root[0])
        return file->path;
    return strcmp(file->path, ".") == 0 ? root : path_join(pool, root, file->path, error);
}

const char *manifest_name_file(const char *root_path, const char *path) {
    if (!path_root_length(path))
        return path + (text_starts_with(path, root_path) ? strlen(root_path) : 0);
    if (path_equal(root_path, path))
        return ".";
    const char *inner = path_beneath(root_path, path);
    return inner ? inner : path;
}

/* "sm_90a 12.5.82" */
static bool read_cubin(const char *value, struct sidecar_cubin *cubin) {
    struct bytes text = bytes_of_text(value);
    struct arch arch;
    struct ptxas_version ptxas;
    if (!text_take(&text, "sm_") || !arch_take(&text, &arch) || !text_take(&text, " "))
        return false;
    if (!text_take_number(&text, &ptxas.major) || !text_take(&text, ".") ||
        !text_take_number(&text, &ptxas.minor) || !text_take(&text, "."))
        return false;
    if (!text_take_number(&text, &ptxas.patch) || text.size)
        return false;
    *cubin = cubin_note(arch, ptxas);
    return true;
}

static bool are_keys(const string_list *texts) {
    struct sidecar_hash key;
    FOR_EACH (text, texts) {
        if (!sidecar_read_key(*text, &key) || (*text)[SIDECAR_KEY_DIGITS])
            return false;
    }
    return true;
}

static bool are_shapes(const string_list *texts) {
    uint64_t number;
    FOR_EACH (text, texts) {
        if (strlen(*text) != 2 * SIDECAR_NUMBER_DIGITS + 1 || (*text)[SIDECAR_NUMBER_DIGITS] != '/')
            return false;
        if (!sidecar_read_number(*text, &number) ||
            !sidecar_read_number(*text + SIDECAR_NUMBER_DIGITS + 1, &number))
            return false;
    }
    return true;
}

static bool read_file(struct pool *pool, const struct toml_table *table, struct manifest *manifest,
                      struct error *error) {
    const char *size = toml_text_of(table, "size");
    struct stored_file file = {toml_text_of(table, "path"), toml_text_of(table, "sha256"),
                               size ? strtoull(size, NULL, 10) : 0,
                               .shapes = toml_list_of(table, "shapes"),
                               .keys = toml_list_of(table, "keys")};
    string_list cubins = toml_list_of(table, "cubins");
    if (!file.path || !file.keys.count || !are_keys(&file.keys) || !are_shapes(&file.shapes))
        return FAIL_DAMAGED(error, "a file lacks its path or its keys");
    FOR_EACH (text, &cubins) {
        struct sidecar_cubin cubin;
        if (!read_cubin(*text, &cubin))
            return FAIL_DAMAGED(error, "a cubin is not named rightly");
        if (!VECTOR_PUSH(pool, error, &file.cubins, cubin))
            return false;
    }
    return VECTOR_PUSH(pool, error, &manifest->files, file);
}

/* Its last table tells it from one that is cut short. */
static bool read_tables(struct pool *pool, const toml_table_list *tables, struct manifest *manifest,
                        struct error *error) {
    const struct toml_table *head = tables->items;
    const struct toml_table *end = &tables->items[tables->count - 1];
    const char *version = toml_text_of(head, "version");
    manifest->root = toml_text_of(head, "root");
    manifest->mount = toml_text_of(head, "mount");
    manifest->file_system = toml_text_of(head, "file-system");
    manifest->written = toml_text_of(head, "written");
    manifest->requests.path = manifest->name;
    if (!version || strcmp(version, VERSION) != 0 || !manifest->root ||
        strcmp(end->name, "end") != 0)
        return FAIL_DAMAGED(error, "it is not whole");
    if (strcmp(manifest->root, OWN_ROOT) != 0 && !path_root_length(manifest->root))
        return FAIL_DAMAGED(error, "its root is no absolute path");
    for (const struct toml_table *table = head + 1; table < end; table++) {
        bool is_read = strcmp(table->name, "request") == 0
                           ? requests_take(pool, &manifest->requests, table, error)
                           : read_file(pool, table, manifest, error);
        if (!is_read)
            return false;
    }
    return manifest_tidy(pool, manifest, error);
}

bool manifest_parse(struct pool *pool, struct bytes text, struct manifest *manifest,
                    struct error *error) {
    toml_table_list tables = {0};
    const char *name = manifest->name;
    manifest->is_there = true;
    if (toml_parse(pool, name, text, &tables, error) && read_tables(pool, &tables, manifest, error))
        return true;
    *manifest = (struct manifest){name, .is_there = true, .is_damaged = true};
    return error->status != FATBIN_ERROR_SYSTEM;
}

static const char *name_of_needs(struct pool *pool, const struct sidecar *store,
                                 const struct manifest *manifest, struct error *error) {
    return pool_format(pool, error, "%s/" SIDECAR_NEEDS "/%s", store->path,
                       path_name(manifest->name));
}

static bool read_by_name(struct pool *pool, const struct sidecar *store, const char *name,
                         struct manifest *manifest, struct error *error) {
    struct blob *content;
    *manifest = (struct manifest){.name = name};
    if (!name || !store->files->read(store, name, &content, error))
        return false;
    if (!content) {
        manifest->is_there = !store->is_in_image && file_link_info(name).kind != FILE_MISSING;
        manifest->is_damaged = manifest->is_there;
        const char *needs = name_of_needs(pool, store, manifest, error);
        manifest->is_private = manifest->is_there && needs && file_info(needs).kind == FILE_REGULAR;
        return needs != NULL;
    }
    bool is_read = manifest_parse(pool, content->bytes, manifest, error);
    blob_release(&content);
    return is_read;
}

bool manifest_read_needs(struct pool *pool, const struct sidecar *store, struct manifest *manifest,
                         struct error *error) {
    const char *name = manifest->name;
    if (!read_by_name(pool, store, name_of_needs(pool, store, manifest, error), manifest, error))
        return false;
    manifest->name = name;
    manifest->is_damaged |= !manifest->is_there;
    return true;
}

static const char *name_of(struct pool *pool, const struct sidecar *store, const char *root,
                           struct error *error) {
    return pool_format(pool, error, "%s/" SIDECAR_ROOTS "/%s" SIDECAR_MANIFEST_ENDING, store->path,
                       sidecar_key_text(sidecar_hash(root, strlen(root))).text);
}

/* Version 1 recorded only each file's path. Its root is the environment around it, if any, or else
 * the file itself, or the image that it lies in. */
static const char *root_of_entry(struct sidecar *store, struct old_entry *entry,
                                 struct error *error) {
    if (entry->root)
        return entry->root;
    if (!path_root_length(entry->source) ||
        (store->is_of_root && installation_is_environment(store->root)))
        return entry->root = OWN_ROOT;
    entry->root = entry->source;
    for (const char *path = entry->source; strlen(path) > path_root_length(path);) {
        if (installation_is_environment(path) || file_info(path).kind == FILE_REGULAR)
            entry->root = path;
        if (installation_is_environment(path))
            break;
        path = path_parent(store->pool, path, error);
        if (!path)
            return entry->root = NULL;
    }
    return entry->root;
}

/* The driver is the oldest that loaded the code, so that sync keeps the code fit for it. */
static bool request_as_entry(struct pool *pool, const struct old_entry *entry,
                             struct requests *requests, struct error *error) {
    struct fatbin_options options = {.flags = FATBIN_SIDECAR_ONLY};
    options.flags |= nvidia_owns(entry->source) ? FATBIN_INCLUDE_NVIDIA : 0;
    FOR_EACH (cubin, &entry->cubins) {
        struct arch gpu = {cubin->gpu, 0};
        unsigned driver = MAX(driver_for_cuda(cubin->ptxas_major), arch_first_driver(gpu.number));
        if (cubin > entry->cubins.items && cubins_are_equal(cubin[-1], *cubin))
            continue;
        if (!requests_add(pool, requests, &(arch_list){&gpu, 1, 1}, &options, driver, error))
            return false;
    }
    return true;
}

static bool add_entry(struct pool *pool, const struct sidecar *store, const struct old_entry *entry,
                      struct manifest *manifest, struct error *error) {
    struct stored_file file = {.path = entry->source};
    if (path_root_length(entry->source) && !store->is_in_image)
        file.path = manifest_name_file(manifest_root_path(store, manifest), entry->source);
    FOR_EACH (cubin, &entry->cubins) {
        if (!VECTOR_PUSH(pool, error, &file.cubins, *cubin))
            return false;
    }
    FOR_EACH (pack, &entry->packs) {
        const char *key = stored_key(pool, (*pack)->key, error);
        if (!key || !VECTOR_PUSH(pool, error, &file.keys, key))
            return false;
    }
    if (entry->shape) {
        struct bytes wrappers = entry->shape->wrappers;
        const char *shape = stored_shape(pool, entry->shape->layout,
                                         sidecar_hash(wrappers.data, wrappers.size).low, error);
        if (!shape || !VECTOR_PUSH(pool, error, &file.shapes, shape))
            return false;
    }
    if (manifest_keeps_requests(store, manifest) &&
        !request_as_entry(pool, entry, &manifest->requests, error))
        return false;
    return VECTOR_PUSH(pool, error, &manifest->files, file);
}

static bool add_entries(struct pool *pool, struct sidecar *store, struct manifest *manifest,
                        struct error *error) {
    FOR_EACH (entry, &store->entries) {
        if (!(*entry)->packs.count)
            continue;
        const char *root = root_of_entry(store, *entry, error);
        if (!root ||
            (path_equal(root, manifest->root) && !add_entry(pool, store, *entry, manifest, error)))
            return false;
    }
    return manifest_tidy(pool, manifest, error);
}

bool manifest_keeps_requests(const struct sidecar *store, const struct manifest *manifest) {
    return !store->is_in_image &&
           (strcmp(manifest->root, OWN_ROOT) != 0 || !installation_is_environment(store->root));
}

bool manifest_read(struct pool *pool, struct sidecar *store, const char *root,
                   struct manifest *manifest, struct error *error) {
    if (!read_by_name(pool, store, name_of(pool, store, root, error), manifest, error))
        return false;
    manifest->root = root;
    return !store->entries.count || add_entries(pool, store, manifest, error);
}

static int compare_roots(const void *a, const void *b) {
    const struct manifest *first = a;
    const struct manifest *second = b;
    return strcmp(first->root ? first->root : first->name,
                  second->root ? second->root : second->name);
}

bool manifest_read_all(struct pool *pool, struct sidecar *store, manifest_list *manifests,
                       struct error *error) {
    string_list names = {0};
    struct table seen = {.of_paths = true};
    struct manifest manifest;
    if (!sidecar_list_by_root(store, pool, SIDECAR_ROOTS, SIDECAR_MANIFEST_ENDING, &names, error))
        return false;
    FOR_EACH (entry, &store->entries) {
        if (!(*entry)->packs.count)
            continue;
        const char *root = root_of_entry(store, *entry, error);
        if (table_get_text(&seen, root))
            continue;
        if (!table_put_text(pool, &seen, root, store, error) ||
            !manifest_read(pool, store, root, &manifest, error) ||
            !VECTOR_PUSH(pool, error, manifests, manifest) ||
            !table_put_text(pool, &seen, manifest.name, store, error))
            return false;
    }
    FOR_EACH (name, &names) {
        if (table_get_text(&seen, *name))
            continue;
        if (!read_by_name(pool, store, *name, &manifest, error) ||
            (manifest.is_there && !VECTOR_PUSH(pool, error, manifests, manifest)))
            return false;
    }
    VECTOR_SORT(manifests, compare_roots);
    return true;
}

static bool put_file(struct buffer *text, const struct stored_file *file) {
    string_list cubins = {0};
    FOR_EACH (cubin, &file->cubins) {
        const char *line =
            pool_format(text->pool, text->error, "%s %u.%u.%u", arch_name(cubin_arch(*cubin)).text,
                        cubin->ptxas_major, cubin->ptxas_minor, cubin->ptxas_patch);
        if (!line || !VECTOR_PUSH(text->pool, text->error, &cubins, line))
            return false;
    }
    buffer_format(text, "\n[[file]]\n");
    toml_put_text(text, "path", file->path);
    if (file->sha256) {
        toml_put_text(text, "sha256", file->sha256);
        buffer_format(text, "size = %" PRIu64 "\n", file->size);
    }
    toml_put_list(text, "cubins", &cubins);
    buffer_format(text, "driver = %u\n", stored_file_driver(file));
    toml_put_list(text, "shapes", &file->shapes);
    toml_put_list(text, "keys", &file->keys);
    return true;
}

static const char *text_of_id(struct pool *pool, struct mount mount, struct error *error) {
    return pool_format(pool, error, SIDECAR_NUMBER, mount.id);
}

static bool note_mount(struct pool *pool, struct manifest *manifest, struct error *error) {
    struct mount mount;
    if (strcmp(manifest->root, OWN_ROOT) == 0 || file_info(manifest->root).kind == FILE_MISSING)
        return true;
    if (!mount_find(pool, manifest->root, &mount, error))
        return false;
    manifest->mount = mount.point;
    manifest->file_system = text_of_id(pool, mount, error);
    return manifest->file_system != NULL;
}

/* An image's has no time, so that the image is reproducible. */
static void put_head(struct buffer *text, const struct sidecar *store,
                     const struct manifest *manifest, int64_t source_date) {
    struct tm now = system_calendar(source_date < 0 ? time(NULL) : source_date);
    buffer_format(text, "# What one root needs of this sidecar store. fatpatch writes this file.\n"
                        "version = " VERSION "\n");
    toml_put_text(text, "root", manifest->root);
    if (manifest->mount && manifest->file_system) {
        toml_put_text(text, "mount", manifest->mount);
        toml_put_text(text, "file-system", manifest->file_system);
    }
    if (!store->is_in_image)
        buffer_format(text, "written = \"%04d-%02d-%02dT%02d:%02d:%02dZ\"\n", now.tm_year + 1900,
                      now.tm_mon + 1, now.tm_mday, now.tm_hour, now.tm_min, now.tm_sec);
}

static bool add_barriers_of_name(struct pool *pool, const struct sidecar *store, const char *path,
                                 struct barrier *barrier, struct error *error) {
    const char *directory = path ? path_parent(pool, path, error) : NULL;
    return directory &&
           file_add_barriers(pool, directory, store->place, SECRET_NAMES, barrier, error);
}

bool manifest_find_barrier(struct pool *pool, const struct sidecar *store,
                           const struct manifest *manifest, struct barrier *barrier,
                           struct error *error) {
    *barrier = (struct barrier){0};
    if (store->is_in_image)
        return true;
    FOR_EACH (file, &manifest->files) {
        const char *path = manifest_file_path(pool, store, manifest, file, error);
        if (!add_barriers_of_name(pool, store, path, barrier, error))
            return false;
    }
    FOR_EACH (request, &manifest->requests.list) {
        for (const char *const *record = request->options.used; record && *record; record++) {
            if (!add_barriers_of_name(pool, store, *record, barrier, error))
                return false;
        }
    }
    return strcmp(manifest->root, OWN_ROOT) == 0 ||
           add_barriers_of_name(pool, store, manifest->root, barrier, error);
}

bool manifest_find_if_privacy_changed(struct pool *pool, const struct sidecar *store,
                                      const struct manifest *manifest, bool *changed,
                                      struct error *error) {
    struct barrier barrier;
    const char *needs = name_of_needs(pool, store, manifest, error);
    if (!needs || !manifest_find_barrier(pool, store, manifest, &barrier, error))
        return false;
    bool was_private = !store->is_in_image && file_info(needs).kind == FILE_REGULAR;
    *changed = was_private != (barrier.path != NULL);
    if (was_private) {
        struct barrier own = file_barrier(manifest->name, SECRET_CONTENT);
        bool is_for_same_group = barrier.audience == AUDIENCE_GROUP && barrier.group == own.group;
        *changed |= own.audience == AUDIENCE_GROUP && !is_for_same_group;
    }
    return true;
}

static bool put(struct pool *pool, struct sidecar *store, struct manifest *manifest,
                struct barrier barrier, int64_t source_date, struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    struct new_file new = {manifest->name, barrier, !store->is_in_image, .must_last = true};
    put_head(&text, store, manifest, source_date);
    if (!requests_put(&text, &manifest->requests))
        return false;
    FOR_EACH (file, &manifest->files) {
        if (!put_file(&text, file))
            return false;
    }
    buffer_format(&text, "\n[end]\n");
    return !text.failed && sidecar_put(store, new, buffer_bytes(&text), error);
}

/* All the files go by one name. */
static bool list_needs(struct pool *pool, const struct manifest *manifest, struct manifest *needs,
                       struct error *error) {
    struct stored_file all = {.path = "."};
    FOR_EACH (file, &manifest->files) {
        if (!stored_file_join(pool, &all, file, error))
            return false;
    }
    return !all.keys.count ||
           (VECTOR_PUSH(pool, error, &needs->files, all) && manifest_tidy(pool, needs, error));
}

/* Whenever a run is killed, a private manifest has true needs or none, and the next run finds that
 * its privacy has changed. */
bool manifest_write(struct pool *pool, struct sidecar *store, struct manifest *manifest,
                    struct barrier barrier, int64_t source_date, struct error *error) {
    struct manifest needs = {name_of_needs(pool, store, manifest, error), .root = OWN_ROOT};
    if (!needs.name)
        return false;
    if (!store->is_in_image && !manifest->mount && !note_mount(pool, manifest, error))
        return false;
    store->is_used = true;
    if (!barrier.path)
        return put(pool, store, manifest, barrier, source_date, error) &&
               store->files->remove(store, needs.name, error);
    return list_needs(pool, manifest, &needs, error) &&
           store->files->remove(store, needs.name, error) &&
           put(pool, store, manifest, barrier, source_date, error) &&
           put(pool, store, &needs, (struct barrier){0}, source_date, error);
}

bool manifest_remove(struct sidecar *store, const struct manifest *manifest, struct error *error) {
    store->has_garbage = true;
    return !manifest->is_there || store->files->remove(store, manifest->name, error);
}

/* Sets NULL where that directory may not be entered. */
static bool find_nearest_there(struct pool *pool, const char *path, const char **nearest,
                               struct error *error) {
    while (file_info(path).kind == FILE_MISSING) {
        const char *parent = path_parent(pool, path, error);
        if (!parent)
            return false;
        if (strcmp(parent, path) == 0)
            break;
        path = parent;
    }
    const char *inside = path_join(pool, path, ".", error);
    if (!inside)
        return false;
    enum file_kind kind = file_info(path).kind;
    bool is_closed = kind == FILE_DIRECTORY && file_info(inside).kind == FILE_MISSING;
    *nearest = kind == FILE_MISSING || is_closed ? NULL : path;
    return true;
}

bool path_find_if_gone(struct pool *pool, const char *path, bool *is_gone, struct error *error) {
    const char *nearest;
    if (!find_nearest_there(pool, path, &nearest, error))
        return false;
    *is_gone = nearest && nearest != path;
    return true;
}

bool manifest_find_state(struct pool *pool, const struct sidecar *store,
                         const struct manifest *manifest, enum root_state *state,
                         struct error *error) {
    const char *root = manifest_root_path(store, manifest);
    const char *nearest;
    struct mount mount;
    string_list content = {0};
    *state = ROOT_OUT_OF_REACH;
    if (!find_nearest_there(pool, root, &nearest, error))
        return false;
    if (!nearest || !file_may_be_read(nearest))
        return true;
    if (!mount_find(pool, nearest, &mount, error))
        return false;
    const char *id = text_of_id(pool, mount, error);
    if (!id)
        return false;
    bool is_same = manifest->mount && manifest->file_system &&
                   path_equal(manifest->mount, mount.point) &&
                   strcmp(manifest->file_system, id) == 0;
    if (nearest != root) {
        *state = is_same ? ROOT_GONE : ROOT_OUT_OF_REACH;
        return true;
    }
    /* A mount point stays behind, empty. */
    bool may_be_unmounted = manifest->mount && !is_same && file_info(root).kind == FILE_DIRECTORY;
    if (may_be_unmounted && !directory_list(pool, root, &content, error))
        return false;
    *state = may_be_unmounted && !content.count ? ROOT_OUT_OF_REACH : ROOT_PRESENT;
    return true;
}
