#include "commands/gate/page_packages.h"

#include "base/path.h"
#include "base/text.h"
#include "report/grades.h"
#include "report/totals.h"

struct grouping {
    struct pool *pool;
    size_t gpu_count;
    page_package_list *packages;
    struct error *error;
};

uint64_t page_rank(const struct fatbin_totals *totals, bool is_in_doubt) {
    return ((uint64_t)grade_with_doubt(totals->grade, is_in_doubt) << 48) + totals->jit_ptx_size;
}

static size_t count_files(const struct page_input *input) {
    return input->report->error ? 0 : input->report->file_count;
}

bool page_input_is_whole(const struct page_input *input) {
    const struct fatbin_input *report = input->report;
    return input->is_package ||
           (count_files(input) && strcmp(report->path, report->files[0]->path) == 0);
}

/* NVIDIA's wheels share one directory, and auditwheel puts a package's libraries beside it. */
static struct bytes python_package_of(struct bytes path) {
    const uint8_t *start = path.data;
    struct bytes name;
    text_take(&path, "nvidia/");
    if (!text_take_word(&path, "/", &name))
        return path;
    name.size = bytes_find(name, 0, bytes_of_text("."));
    return bytes_of(start, (size_t)(name.data + name.size - start));
}

/* Where no record names its package, as in an image, the path has to tell. */
static struct bytes package_of(const struct fatbin_file *file) {
    struct bytes path = bytes_of_text(file->path);
    if (file->package)
        return bytes_of_text(file->package);
    if (text_skip_past(&path, "site-packages/") || text_skip_past(&path, "dist-packages/"))
        return python_package_of(path);
    if (file->parent &&
        (text_ends_with(file->parent, ".whl") || text_ends_with(file->parent, ".conda") ||
         text_ends_with(file->parent, ".tar.bz2")))
        return bytes_of_text(file->parent);
    size_t directory = (size_t)(path_name(file->path) - file->path);
    return bytes_of(file->path, directory ? directory : strlen(file->path));
}

static struct page_package *add_package(const struct grouping *grouping,
                                        const struct page_input *input, struct bytes name) {
    struct pool *pool = grouping->pool;
    struct error *error = grouping->error;
    struct page_package *package = POOL_NEW(pool, struct page_package, 1, error);
    if (!package)
        return NULL;
    *package = (struct page_package){
        pool_copy(pool, name, error), input,
        .totals = POOL_NEW(pool, struct fatbin_totals, grouping->gpu_count + 1, error),
        .place = grouping->packages->count};
    if (!package->name || !package->totals ||
        !VECTOR_PUSH(pool, error, grouping->packages, package))
        return NULL;
    return package;
}

static bool add_file(const struct grouping *grouping, struct page_package *package, size_t place) {
    const struct page_input *input = package->input;
    const struct fatbin_file *file = input->report->files[place];
    const struct fatbin_file *previous =
        package->files.count ? input->report->files[package->files.items[package->files.count - 1]]
                             : NULL;
    /* Loose code has the path and the size of the file that it lies in. */
    if (!previous || strcmp(previous->path, file->path) != 0)
        package->size += file->size_before;
    for (size_t i = 0; file->sets_status && i < grouping->gpu_count; i++) {
        totals_add(&package->totals[i], file->totals[i]);
        totals_add(&package->sum, file->totals[i]);
    }
    for (size_t i = 0; input->profiles && i < input->profiles[place].stored.count; i++) {
        if (!code_add(grouping->pool, &package->stored, input->profiles[place].stored.items[i],
                      grouping->error))
            return false;
    }
    return VECTOR_PUSH(grouping->pool, grouping->error, &package->files, place);
}

static bool add_whole(const struct grouping *grouping, const struct page_input *input,
                      size_t file_count) {
    const struct fatbin_input *report = input->report;
    const char *name = path_name(report->path)[0] ? path_name(report->path) : report->path;
    struct page_package *package = add_package(grouping, input, bytes_of_text(name));
    if (!package)
        return false;
    for (size_t i = 0; i < file_count; i++) {
        if (!add_file(grouping, package, i))
            return false;
    }
    package->is_whole = true;
    package->is_in_doubt = report->error || report->incomplete;
    package->size = input->size;
    return true;
}

static bool add_input(const struct grouping *grouping, const struct page_input *input) {
    const struct fatbin_input *report = input->report;
    struct table by_name = {0};
    if (page_input_is_whole(input))
        return add_whole(grouping, input, count_files(input));
    for (size_t i = 0; i < count_files(input); i++) {
        struct bytes name = package_of(report->files[i]);
        struct page_package *package = table_get(&by_name, name);
        if (!package && !((package = add_package(grouping, input, name)) &&
                          table_put(grouping->pool, &by_name, name, package, grouping->error)))
            return false;
        if (!add_file(grouping, package, i))
            return false;
    }
    return !(report->error || report->incomplete || report->finding_count) ||
           add_whole(grouping, input, 0);
}

static int compare_packages(const void *a, const void *b) {
    const struct page_package *first = *(struct page_package *const *)a;
    const struct page_package *second = *(struct page_package *const *)b;
    int order = COMPARE(page_rank(&second->sum, second->is_in_doubt),
                        page_rank(&first->sum, first->is_in_doubt));
    return order ? order : COMPARE(first->place, second->place);
}

bool page_list_packages(struct pool *pool, const page_input_list *inputs, size_t gpu_count,
                        page_package_list *packages, struct error *error) {
    struct grouping grouping = {pool, gpu_count, packages, error};
    FOR_EACH (input, inputs) {
        if (!add_input(&grouping, input))
            return false;
    }
    sort_items((void *)packages->items, packages->count, sizeof(struct page_package *),
               compare_packages);
    return true;
}
