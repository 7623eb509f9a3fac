#include "commands/sync/fingerprint.h"

#include "base/parallel.h"
#include "base/path.h"
#include "base/text.h"
#include "compile/cache.h"
#include "decide/requests.h"
#include "fatbin/release.h"
#include "formats/records/base_environment.h"
#include "formats/records/conda_record.h"
#include "formats/records/editable.h"
#include "formats/records/python_record.h"
#include "sidecar/activation.h"

#include <inttypes.h>

#define GROUP "unchanged"
#define MAGIC "3 "

uint64_t fingerprint_of_file(const char *path, struct file_info info) {
    uint64_t facts[] = {sidecar_hash(path, strlen(path)).low, info.size, (uint64_t)info.modified_ns,
                        info.inode, (uint64_t)info.changed_ns};
    return sidecar_hash(facts, sizeof facts).low;
}

/* Sources hold no GPU code, and running a program writes the others. */
static bool is_passed_over(const char *path) {
    static const char *const endings[] = {".py",
                                          ".pyc",
                                          ".pyi",
                                          ".h",
                                          ".hpp",
                                          "/__pycache__",
                                          "/" SIDECAR_DIRECTORY "/" SIDECAR_STAMPS};
    bool is = python_record_has_name(path) || conda_record_has_name(path);
    for (size_t i = 0; !is && i < COUNT_OF(endings); i++)
        is = text_ends_with(path, endings[i]);
    return is && !activation_owns(path) && !editable_has_name(path);
}

/* A directory that a link leads to is walked under its own name. */
static bool stays_inside(struct pool *pool, const char *root, const char *path) {
    struct error ignored;
    const char *real = NULL;
    return path_resolve_if_there(pool, path, &real, &ignored) &&
           (!real || path_equal(root, real) || path_beneath(root, real));
}

/* Whole seconds come from an image, whose maker chose them, or may hide a second change. */
static bool has_true_change_time(struct file_info info) {
    return info.changed_ns % 1000000000 != 0;
}

static bool add_content(const char *path, uint64_t *sum) {
    struct mapping file;
    struct error ignored;
    if (!file_map(path, &file, &ignored))
        return false;
    *sum += sidecar_hash(file.bytes.data, file.bytes.size).low;
    file_unmap(&file);
    return true;
}

/* Each thread sums one directory at a time, and lists those in it. */
struct folder {
    const char *root;
    const char *path;
    struct pool pool;
    string_list directories;
    struct fingerprint sums;
};

static bool take_entry(struct pool *pool, const char *path, struct folder *folder) {
    const char *root = folder->root;
    struct error ignored;
    struct file_info own = file_link_info(path);
    struct file_info info = own.kind == FILE_LINK ? file_info(path) : own;
    string_list places = {0};
    if (info.kind == FILE_DIRECTORY && own.kind == FILE_LINK)
        return stays_inside(pool, root, path);
    if (info.kind == FILE_DIRECTORY) {
        const char *kept = pool_copy(&folder->pool, bytes_of_text(path), &ignored);
        return kept && VECTOR_PUSH(&folder->pool, &ignored, &folder->directories, kept);
    }
    bool is_ours = activation_owns(path) ||
                   strstr(path + strlen(root), "/" SIDECAR_DIRECTORY "/") ||
                   strcmp(path_name(path), REQUESTS_NAME) == 0;
    uint64_t *sum = is_ours ? &folder->sums.of_ours : &folder->sums.of_packages;
    /* A link's target inside counts there. */
    if (info.size && (own.kind != FILE_LINK || !stays_inside(pool, root, path))) {
        *sum += fingerprint_of_file(path, info);
        /* Few links lead outside, such as one to the system's Python, so those can be read. */
        if (!has_true_change_time(info) && (own.kind != FILE_LINK || !add_content(path, sum)))
            return false;
    }
    bool stays = info.kind != FILE_REGULAR || !editable_has_name(path) ||
                 editable_list_places(pool, path, &places, &ignored);
    FOR_EACH (place, &places)
        stays = stays && stays_inside(pool, root, *place);
    return stays;
}

static bool take_folder(void *context, size_t index, struct error *error) {
    struct folder *folder = (struct folder *)context + index;
    struct pool pool = {0};
    string_list paths = {0};
    bool is_whole = directory_list(&pool, folder->path, &paths, error);
    FOR_EACH (path, &paths)
        is_whole = is_whole && (is_passed_over(*path) || take_entry(&pool, *path, folder));
    pool_free(&pool);
    return is_whole;
}

/* Replaces the directories by those one level further down. */
static bool take_level(struct pool *pool, const char *root, unsigned threads,
                       string_list *directories, struct fingerprint *fingerprint) {
    struct error ignored = {0};
    size_t count = directories->count;
    struct folder *folders = POOL_NEW(pool, struct folder, count, &ignored);
    if (!folders)
        return false;
    for (size_t i = 0; i < count; i++)
        folders[i] = (struct folder){.root = root, .path = directories->items[i]};
    bool is_whole = parallel_for(count, threads, take_folder, folders, &ignored);
    *directories = (string_list){0};
    for (struct folder *folder = folders; folder < folders + count; folder++) {
        fingerprint->of_packages += folder->sums.of_packages;
        fingerprint->of_ours += folder->sums.of_ours;
        FOR_EACH (path, &folder->directories)
            is_whole = is_whole && VECTOR_PUSH(pool, &ignored, directories, *path);
        pool_merge(pool, &folder->pool);
    }
    return is_whole;
}

struct fingerprint fingerprint_take(const char *root, unsigned threads) {
    struct pool pool = {0};
    struct error ignored;
    string_list directories = {0};
    struct fingerprint fingerprint = {.is_whole = VECTOR_PUSH(&pool, &ignored, &directories, root)};
    bool has_base;
    fingerprint.is_whole &= base_environment_find_if_used(root, &has_base, &ignored) && !has_base;
    while (fingerprint.is_whole && directories.count)
        fingerprint.is_whole = take_level(&pool, root, threads, &directories, &fingerprint);
    pool_free(&pool);
    return fingerprint;
}

struct note {
    const char *name;
    const char *text;
};

/* False if there can be none. */
static bool describe(struct pool *pool, const struct session *session, const char *root,
                     struct fingerprint fingerprint, struct note *note) {
    struct error ignored;
    note->name = pool_format(pool, &ignored, "%016" PRIx64, sidecar_hash(root, strlen(root)).low);
    /* The driver decides which cubins can be made, and which are trusted. */
    note->text =
        pool_format(pool, &ignored, "%s %u %016" PRIx64 " %016" PRIx64 "\n", fatbin_version(),
                    driver_of_this_machine(pool), fingerprint.of_packages, fingerprint.of_ours);
    return note->name && note->text && fingerprint.is_whole && session->caches.own;
}

void fingerprint_remember(const struct session *session, const char *root,
                          struct fingerprint fingerprint) {
    struct pool pool = {0};
    struct error ignored;
    struct note note;
    if (describe(&pool, session, root, fingerprint, &note)) {
        struct bytes parts[] = {bytes_of_text(MAGIC), bytes_of_text(note.text)};
        cache_write_file(session->caches.own, GROUP, note.name,
                         &(bytes_list){parts, COUNT_OF(parts), COUNT_OF(parts)}, &ignored);
    }
    pool_free(&pool);
}

bool fingerprint_is_remembered(const struct session *session, const char *root,
                               struct fingerprint fingerprint) {
    struct pool pool = {0};
    struct note note;
    struct bytes text;
    bool is = describe(&pool, session, root, fingerprint, &note) &&
              cache_read_file(&pool, session->caches.own, GROUP, note.name, MAGIC, &text) ==
                  CACHE_FILE_READ &&
              bytes_equal(text, bytes_of_text(note.text));
    pool_free(&pool);
    return is;
}
