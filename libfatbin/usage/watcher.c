#include "usage/watcher.h"

#include "base/pages.h"
#include "base/system.h"
#include "fatbin/selection.h"
#include "object/interface.h"
#include "tree/loose.h"

/* What the driver reads in full if it uses a module. */
struct clue {
    struct span span;
    struct span fatbin;        /* Empty for PTX text. */
    struct used_module module; /* Of PTX text. */
    bool is_seen;
};

/* It is not kept open, since the program may want to replace it. */
struct watched_file {
    struct file_info info;
    VECTOR(struct clue) clues; /* Those of one fatbin follow each other. */
    size_t unseen_count;
    struct span extent; /* Of all clues. */
    /* A byte for each unit of the file that some process has read. */
    uint8_t *was_read;
};

/* The sections of a PE file may start at any multiple of this. */
enum {
    UNIT = 512
};

struct reading {
    struct watcher *watcher;
    struct watched_file *file;
    struct bytes content;
};

static bool add_clue(struct reading *reading, struct clue clue, struct error *error) {
    struct watched_file *file = reading->file;
    uint64_t start = file->clues.count ? MIN(file->extent.start, clue.span.start) : clue.span.start;
    uint64_t end = MAX(file->extent.start + file->extent.size, clue.span.start + clue.span.size);
    if (!clue.span.size)
        return true;
    file->extent = (struct span){start, end - start};
    file->unseen_count++;
    return VECTOR_PUSH(&reading->watcher->pool, error, &file->clues, clue);
}

static struct span span_of(const struct reading *reading, struct bytes part) {
    return (struct span){(uint64_t)(part.data - reading->content.data), part.size};
}

/* Every PTX counts, since the process may see other GPUs than we do. */
static bool add_fatbin(struct reading *reading, struct bytes fatbin, struct error *error) {
    struct clue clue = {.fatbin = span_of(reading, fatbin)};
    struct entry_cursor entries = entries_of(fatbin);
    struct entry entry;
    while (entry_take(&entries, &entry)) {
        clue.span = span_of(reading, entry.payload);
        if (entry.kind == ENTRY_PTX && !add_clue(reading, clue, error))
            return false;
    }
    FOR_EACH (gpu, &reading->watcher->gpus) {
        if (!select_cubin(fatbin, gpu->number, &entry))
            continue;
        clue.span = span_of(reading, entry.payload);
        if (!add_clue(reading, clue, error))
            return false;
    }
    return true;
}

static bool add_fatbins(struct reading *reading, struct error *error) {
    struct bytes rest = reading->content;
    while ((rest = bytes_from(rest, fatbin_find_sound(rest))).size) {
        struct bytes fatbin;
        if (!fatbin_parse(rest, &fatbin, error) || !add_fatbin(reading, fatbin, error))
            return false;
        rest = bytes_from(rest, fatbin.size);
    }
    return true;
}

static bool add_text(void *context, const struct loose_find *find, struct error *error) {
    if (find->kind != LOOSE_PTX)
        return true;
    struct clue clue = {find->place.span, .module = usage_describe_text(find->content)};
    return add_clue(context, clue, error);
}

static bool is_pack(struct bytes content) {
    return bytes_start_with(content, bytes_of_text(SIDECAR_PACK_MAGIC));
}

/* A damaged file is the program's own affair. */
static bool find_clues(struct reading *reading, const char *path, struct error *error) {
    struct bytes content = reading->content;
    if (is_pack(content))
        return add_fatbins(reading, error);
    if (!object_recognises(content))
        return true;
    bool found =
        object_glance(content, error) == OBJECT_WITHOUT_FATBINS || add_fatbins(reading, error);
    found = found && loose_visit(path, content, &(uint64_t){0}, add_text, reading, error);
    return found || error_is_the_inputs(error);
}

static bool read_file(struct watcher *watcher, const struct mapped_range *range,
                      struct watched_file *file, struct error *error) {
    struct mapping content;
    struct error ignored;
    file->info = file_info(range->path);
    if (file->info.kind != FILE_REGULAR || !file_map(range->path, &content, &ignored))
        return true;
    double start = system_seconds();
    struct reading reading = {watcher, file, content.bytes};
    bool is_read = find_clues(&reading, range->path, error);
    file->info = content.info;
    file_unmap(&content);
    watcher->seconds_reading += system_seconds() - start;
    if (!is_read || !file->clues.count)
        return is_read;
    file->was_read = POOL_NEW(&watcher->pool, uint8_t, file->info.size / UNIT + 1, error);
    return file->was_read != NULL;
}

static struct watched_file *find_file(struct watcher *watcher, struct pool *pool,
                                      const struct mapped_range *range, struct error *error) {
    const char *key = pool_format(pool, error, "%" PRIu64 " %s", range->inode, range->path);
    struct watched_file *file = table_get_text(&watcher->files, key);
    if (file || !key)
        return file;
    file = POOL_NEW(&watcher->pool, struct watched_file, 1, error);
    key = pool_copy(&watcher->pool, bytes_of_text(key), error);
    if (!file || !table_put_text(&watcher->pool, &watcher->files, key, file, error))
        return NULL;
    return read_file(watcher, range, file, error) ? file : NULL;
}

static bool take_pages(struct watcher *watcher, struct pool *pool, uint32_t process,
                       const struct mapped_range *range, struct watched_file *file,
                       struct error *error) {
    uint64_t page_size = pages_size();
    uint64_t end =
        MIN(range->span.start + range->span.size, file->extent.start + file->extent.size);
    uint64_t skipped =
        align_down(MAX(file->extent.start, range->span.start) - range->span.start, page_size);
    uint64_t start = range->span.start + skipped;
    if (start >= end)
        return true;
    size_t count = align_up(end - start, page_size) / page_size;
    uint8_t *present = POOL_NEW(pool, uint8_t, count, error);
    if (!present)
        return false;
    if (!pages_find_present(process, range->address + skipped, count, present)) {
        watcher->usage->has_whole_libraries = true;
        memset(present, 1, count);
    }
    for (size_t i = 0; i < count; i++) {
        if (!present[i])
            continue;
        uint64_t first = (start + i * page_size) / UNIT;
        uint64_t last = (MIN(start + (i + 1) * page_size, end) - 1) / UNIT;
        memset(file->was_read + first, 1, last - first + 1);
    }
    return true;
}

static bool was_read(const struct watched_file *file, struct span span) {
    uint64_t first = span.start / UNIT;
    uint64_t last = (span.start + span.size - 1) / UNIT;
    return !memchr(file->was_read + first, 0, last - first + 1);
}

/* `content` is mapped when it is first needed. A file that has changed meanwhile names nothing. */
static bool take_clue(struct watcher *watcher, const char *path, const struct watched_file *file,
                      const struct clue *clue, struct mapping *content, struct error *error) {
    struct error ignored;
    struct bytes fatbin;
    if (!clue->fatbin.size)
        return usage_add(watcher->usage, clue->module, error);
    if (!content->bytes.size && !file_map(path, content, &ignored))
        return true;
    if (!file_is_unchanged(file->info, content->info) ||
        !fatbin_parse(bytes_from(content->bytes, clue->fatbin.start), &fatbin, &ignored))
        return true;
    return usage_add(watcher->usage, usage_describe(fatbin), error);
}

static bool take_clues(struct watcher *watcher, const char *path, struct watched_file *file,
                       struct error *error) {
    struct mapping content = {0};
    bool taken = true;
    FOR_EACH (clue, &file->clues) {
        if (!taken || clue->is_seen || !was_read(file, clue->span))
            continue;
        clue->is_seen = true;
        file->unseen_count--;
        taken = take_clue(watcher, path, file, clue, &content, error);
    }
    file_unmap(&content);
    return taken;
}

static bool visit(struct watcher *watcher, struct pool *pool, uint32_t process,
                  struct error *error) {
    mapped_range_list ranges = {0};
    if (!pages_list_ranges(pool, process, &ranges, error))
        return false;
    FOR_EACH (range, &ranges) {
        struct watched_file *file = find_file(watcher, pool, range, error);
        if (!file)
            return false;
        if (!file->unseen_count)
            continue;
        if (!take_pages(watcher, pool, process, range, file, error) ||
            !take_clues(watcher, range->path, file, error))
            return false;
    }
    return true;
}

bool watcher_visit(void *watcher, uint32_t process, struct error *error) {
    struct pool pool = {0};
    bool visited = visit(watcher, &pool, process, error);
    pool_free(&pool);
    return visited;
}
