#include "commands/mirror/simple.h"

#include "base/markup.h"
#include "base/text.h"
#include "formats/packages.h"
#include "formats/records/json.h"

/* 1.1 adds each file's size, and each project's versions. */
#define API_VERSION "1.1"
#define PAGE_START                                                                                 \
    "<!DOCTYPE html>\n<html>\n<head>\n<meta name=\"pypi:repository-version\" "                     \
    "content=\"" API_VERSION "\">\n<title>"

/* One page in both forms. */
struct page {
    struct pool *pool;
    struct buffer html;
    json_t *json;
};

static const char *const forms[] = {"index.html", "index.json"};

static const char *page_name(struct pool *pool, const char *project, size_t form,
                             struct error *error) {
    return pool_format(pool, error, "simple/%s%s%s", project, project[0] ? "/" : "", forms[form]);
}

static size_t count_of_project(const struct folder *folder, size_t first) {
    size_t end = first;
    while (end < folder->packages.count && strcmp(folder->packages.items[end]->project,
                                                  folder->packages.items[first]->project) == 0)
        end++;
    return end - first;
}

bool simple_list_files(struct pool *pool, const struct folder *folder, string_list *names,
                       struct error *error) {
    for (size_t first = 0; first <= folder->packages.count;
         first += MAX(count_of_project(folder, first), 1)) {
        const char *project =
            first < folder->packages.count ? folder->packages.items[first]->project : "";
        for (size_t form = 0; form < COUNT_OF(forms); form++) {
            const char *name = page_name(pool, project, form, error);
            if (!name || !VECTOR_PUSH(pool, error, names, name))
                return false;
        }
    }
    return true;
}

/* `lists` has the JSON's members but for "meta", and is taken over. */
static struct page start_page(struct pool *pool, const char *title, json_t *lists,
                              struct error *error) {
    struct page page = {pool, {.pool = pool, .error = error}, lists};
    markup_add(&page.html, PAGE_START, title);
    markup_add(&page.html, "</title>\n</head>\n<body>\n", "");
    page.html.failed |=
        !json_put(lists, "meta", json_pack("{ss}", "api-version", API_VERSION), error);
    return page;
}

static void add_to_list(struct page *page, const char *list, json_t *item) {
    if (json_array_append_new(json_object_get(page->json, list), item) != 0)
        page->html.failed = !FAIL_NO_MEMORY(page->html.error);
}

static bool finish_page(struct mirror_directory *output, struct page *page, const char *project,
                        struct error *error) {
    struct buffer json = {.pool = page->pool, .error = error};
    markup_add(&page->html, "</body>\n</html>\n", "");
    json.failed = page->html.failed;
    json_append(&json, page->json);
    json_decref(page->json);
    buffer_format(&json, "\n");
    return !json.failed &&
           mirror_write(output, page_name(page->pool, project, 0, error), buffer_bytes(&page->html),
                        error) &&
           mirror_write(output, page_name(page->pool, project, 1, error), buffer_bytes(&json),
                        error);
}

static void add_file(struct page *page, const struct mirrored *package,
                     const struct revision *file) {
    struct buffer url = {.pool = page->pool, .error = page->html.error};
    buffer_format(&url, "../../" WHEEL_FOLDER "/");
    for (const char *next = file->name; *next; next++)
        buffer_format(&url, is_one_of(*next, "+!") ? "%%%02X" : "%c", *next);
    const char *demand =
        strcmp(package->requires_python, NO_VALUE) == 0 ? NULL : package->requires_python;
    markup_add(&page->html, "<a href=\"", buffer_text(&url));
    markup_add(&page->html, "#sha256=", file->sha256);
    if (demand)
        markup_add(&page->html, "\" data-requires-python=\"", demand);
    if (file->has_metadata) {
        markup_add(&page->html, "\" data-core-metadata=\"sha256=", package->metadata_sha256);
        /* The name that pip knew before 23.2. In JSON it made those versions crash. */
        markup_add(&page->html, "\" data-dist-info-metadata=\"sha256=", package->metadata_sha256);
    }
    markup_add(&page->html, "\">", file->name);
    markup_add(&page->html, "</a><br>\n", "");
    page->html.failed |= url.failed;
    add_to_list(page, "files",
                json_pack("{ss ss s{ss} sI ss* so}", "filename", file->name, "url",
                          buffer_text(&url), "hashes", "sha256", file->sha256, "size",
                          (json_int_t)file->stamp.size, "requires-python", demand, "core-metadata",
                          file->has_metadata ? json_pack("{ss}", "sha256", package->metadata_sha256)
                                             : json_false()));
}

static void add_version(struct page *page, const struct mirrored *package, struct table *versions) {
    struct error *error = page->html.error;
    struct wheel_name name;
    char *text = pool_copy(page->pool, bytes_of_text(package->name), error);
    page->html.failed |= !text;
    if (!text || !wheel_split_name(text, &name) || table_get_text(versions, name.version))
        return;
    page->html.failed |= !table_put_text(page->pool, versions, name.version, package, error);
    add_to_list(page, "versions", json_string(name.version));
}

/* A project that has lost all its files keeps an empty page, and leaves the list of projects. */
static bool write_project(struct mirror_directory *output, struct mirrored *const *packages,
                          size_t count, struct page *root, struct error *error) {
    struct pool pool = {0};
    struct table versions = {0};
    const char *project = packages[0]->project;
    struct page page = start_page(
        &pool, project, json_pack("{ss s[] s[]}", "name", project, "files", "versions"), error);
    for (size_t i = 0; i < count; i++) {
        FOR_EACH (file, &packages[i]->revisions) {
            if (file->is_present)
                add_file(&page, packages[i], file);
        }
        if (newest_revision(packages[i]))
            add_version(&page, packages[i], &versions);
    }
    if (versions.count) {
        markup_add(&root->html, "<a href=\"", project);
        markup_add(&root->html, "/\">", project);
        markup_add(&root->html, "</a><br>\n", "");
        add_to_list(root, "projects", json_pack("{ss}", "name", project));
    }
    bool written = finish_page(output, &page, project, error);
    pool_free(&pool);
    return written;
}

bool simple_write(struct mirror_directory *output, const struct folder *folder,
                  struct error *error) {
    struct pool pool = {0};
    struct page root = start_page(&pool, "Simple index", json_pack("{s[]}", "projects"), error);
    for (size_t first = 0, count; !root.html.failed && first < folder->packages.count;
         first += count) {
        count = count_of_project(folder, first);
        if (!write_project(output, folder->packages.items + first, count, &root, error))
            root.html.failed = true;
    }
    bool written = finish_page(output, &root, "", error);
    pool_free(&pool);
    return written;
}
