#include "commands/mirror/simple.h"

#include "base/markup.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/packages.h"
#include "formats/wheel_variant.h"

/* 1.1 adds each file's size and upload time, and each project's versions. */
#define API_VERSION "1.1"
#define PAGE_START                                                                                 \
    "<!DOCTYPE html>\n<html>\n<head>\n<meta name=\"pypi:repository-version\" "                     \
    "content=\"" API_VERSION "\">\n<title>"

#define YANK_REASON "it has left the mirror's source"

/* The packages of one project. */
typedef VECTOR(struct mirrored *) package_list;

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

static package_list take_project(const struct folder *folder, size_t *next) {
    package_list project = {folder->packages.items + *next, 0, 0};
    for (; *next < folder->packages.count; ++*next, project.count++) {
        if (strcmp(folder->packages.items[*next]->project, project.items[0]->project) != 0)
            break;
    }
    return project;
}

static bool list_page(struct pool *pool, const char *project, struct sealed *index,
                      struct error *error) {
    for (size_t form = 0; form < COUNT_OF(forms); form++) {
        const char *name = page_name(pool, project, form, error);
        if (!name || !VECTOR_PUSH(pool, error, &index->files, name))
            return false;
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

/* Leaves the link's last attribute open, and gives the file's entry in the JSON. */
static json_t *start_link(struct page *page, const char *directory, const struct revision *file) {
    struct buffer url = {.pool = page->pool, .error = page->html.error};
    struct tm published = system_calendar(file->published);
    char time[32];
    strftime(time, sizeof time, "%Y-%m-%dT%H:%M:%SZ", &published);
    buffer_format(&url, "%s", directory);
    for (const char *next = file->name; *next; next++) {
        if (is_one_of(*next, "+!"))
            buffer_format(&url, "%%%02X", *next);
        else
            buffer_append(&url, bytes_of(next, 1));
    }
    markup_add(&page->html, "<a href=\"", buffer_text(&url));
    markup_add(&page->html, "#sha256=", file->sha256);
    page->html.failed |= url.failed;
    return json_pack("{ss ss s{ss} sI ss}", "filename", file->name, "url", buffer_text(&url),
                     "hashes", "sha256", file->sha256, "size", (json_int_t)file->stamp.size,
                     "upload-time", time);
}

static void add_attribute(struct page *page, json_t *entry, const char *name, const char *value) {
    buffer_format(&page->html, "\" data-%s", name);
    markup_add(&page->html, "=\"", value);
    page->html.failed |= !json_put(entry, name, json_string(value), page->html.error);
}

/* PEP 700 has the time only in JSON. uv and pip also read it in HTML, which is all that a plain web
 * server gives them. */
static void finish_link(struct page *page, json_t *entry, const char *name) {
    markup_add(&page->html, "\" data-upload-time=\"",
               entry ? json_text_of(entry, "upload-time") : "");
    markup_add(&page->html, "\">", name);
    markup_add(&page->html, "</a><br>\n", "");
    add_to_list(page, "files", entry);
}

static void add_file(struct page *page, const struct mirrored *package,
                     const struct revision *file) {
    json_t *entry = start_link(page, "../../" WHEEL_FOLDER "/", file);
    if (strcmp(package->requires_python, NO_VALUE) != 0)
        add_attribute(page, entry, "requires-python", package->requires_python);
    if (package->listing != LISTING_OFFERED)
        add_attribute(page, entry, "yanked", YANK_REASON);
    if (file->has_metadata) {
        markup_add(&page->html, "\" data-core-metadata=\"sha256=", package->metadata_sha256);
        /* The name that pip knew before 23.2. In JSON it made those versions crash. */
        markup_add(&page->html, "\" data-dist-info-metadata=\"sha256=", package->metadata_sha256);
    }
    page->html.failed |= !json_put(
        entry, "core-metadata",
        file->has_metadata ? json_pack("{ss}", "sha256", package->metadata_sha256) : json_false(),
        page->html.error);
    finish_link(page, entry, file->name);
}

/* The file that lists the variants of the package's version (PEP 825), beside the project's page.
 */
static const char *variants_name(struct pool *pool, const struct mirrored *package,
                                 struct error *error) {
    char *name = pool_format(pool, error, "simple/%s/%s-%s-variants.json", package->project,
                             package->project, package->variant_of);
    char *project = name ? strrchr(name, '/') + 1 : NULL;
    for (size_t i = 0; project && package->project[i]; i++)
        project[i] = (char)(project[i] == '-' ? '_' : project[i]);
    return name;
}

static bool merge_variant(struct pool *pool, const struct mirror_directory *output,
                          const struct folder *folder, const char *name, json_t *release,
                          struct error *error) {
    struct mapping wheel;
    const char *path = mirror_path(pool, output, folder, name, error);
    if (!path || !file_map(path, &wheel, error))
        return false;
    json_t *document = variant_read(wheel.bytes, NULL, error);
    bool merged = document ? variant_merge(release, document, error) : FAIL_IN(error, "%s", path);
    json_decref(document);
    file_unmap(&wheel);
    return merged;
}

/* Its time is that of the first of its wheels, so that a client which sees one sees it too. */
static bool describe_variants(struct pool *pool, const struct mirror_directory *output,
                              const package_list *project, const char *version, struct buffer *text,
                              int64_t *published) {
    json_t *release = json_object();
    bool merged = release || FAIL_NO_MEMORY(text->error);
    *published = INT64_MAX;
    FOR_EACH (package, project) {
        if (!(*package)->variant_of || strcmp((*package)->variant_of, version) != 0)
            continue;
        FOR_EACH (file, &(*package)->revisions) {
            if (!merged || !file->is_present)
                continue;
            merged =
                merge_variant(pool, output, (*package)->folder, file->name, release, text->error);
            *published = MIN(*published, file->published);
        }
    }
    if (merged && json_object_size(release))
        json_append(text, release);
    json_decref(release);
    return merged && !text->failed;
}

/* `package` is the first variant of its version. */
static bool add_variants(struct mirror_directory *output, struct page *page,
                         const package_list *project, const struct mirrored *package,
                         struct error *error) {
    struct buffer text = {.pool = page->pool, .error = error};
    struct revision file = {0};
    const char *name = variants_name(page->pool, package, error);
    if (!name || !describe_variants(page->pool, output, project, package->variant_of, &text,
                                    &file.published))
        return false;
    if (!text.content.count) {
        const char *path = path_join(page->pool, output->root, name, error);
        return path && mirror_remove(output, path, error);
    }
    struct digest digest = digest_of(buffer_bytes(&text));
    struct digest_text sha256 = digest_hex(&digest);
    file.name = path_name(name);
    file.sha256 = sha256.text;
    file.stamp.size = text.content.count;
    finish_link(page, start_link(page, "", &file), file.name);
    return !page->html.failed && mirror_write(output, name, buffer_bytes(&text), error);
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
static bool write_project(struct pool *pool, struct mirror_directory *output,
                          const package_list *project, struct error *error) {
    struct table versions = {0};
    struct table with_variants = {0};
    const char *name = project->items[0]->project;
    struct page page =
        start_page(pool, name, json_pack("{ss s[] s[]}", "name", name, "files", "versions"), error);
    FOR_EACH (each, project) {
        const struct mirrored *package = *each;
        FOR_EACH (file, &package->revisions) {
            if (file->is_present)
                add_file(&page, package, file);
        }
        if (newest_revision(package))
            add_version(&page, package, &versions);
        if (page.html.failed || !package->variant_of ||
            table_get_text(&with_variants, package->variant_of))
            continue;
        page.html.failed =
            !table_put_text(pool, &with_variants, package->variant_of, package, error) ||
            !add_variants(output, &page, project, package, error);
    }
    return finish_page(output, &page, name, error);
}

static bool update_project(struct pool *pool, struct seal *seal, const package_list *project,
                           struct error *error) {
    struct sealed index = seal_start();
    bool is_current;
    FOR_EACH (package, project) {
        seal_add_package(&index, *package);
        if (!(*package)->variant_of)
            continue;
        const char *name = variants_name(pool, *package, error);
        if (!name || !VECTOR_PUSH(pool, error, &index.files, name))
            return false;
    }
    if (!list_page(pool, project->items[0]->project, &index, error) ||
        !seal_keep(seal, &index, &is_current, error))
        return false;
    return is_current ||
           (write_project(pool, seal->output, project, error) && seal_add(seal, &index, error));
}

static bool update_root(struct pool *pool, struct seal *seal, const string_list *projects,
                        struct error *error) {
    struct sealed index = seal_start();
    bool is_current;
    FOR_EACH (project, projects)
        hasher_add_field(&index.sources, bytes_of_text(*project));
    if (!list_page(pool, "", &index, error) || !seal_keep(seal, &index, &is_current, error))
        return false;
    if (is_current)
        return true;
    struct page root = start_page(pool, "Simple index", json_pack("{s[]}", "projects"), error);
    FOR_EACH (project, projects) {
        markup_add(&root.html, "<a href=\"", *project);
        markup_add(&root.html, "/\">", *project);
        markup_add(&root.html, "</a><br>\n", "");
        add_to_list(&root, "projects", json_pack("{ss}", "name", *project));
    }
    return finish_page(seal->output, &root, "", error) && seal_add(seal, &index, error);
}

static bool has_files(const package_list *project) {
    FOR_EACH (package, project) {
        if (newest_revision(*package))
            return true;
    }
    return false;
}

bool simple_update(struct seal *seal, const struct folder *folder, struct error *error) {
    struct pool *pool = &seal->output->state.pool;
    string_list projects = {0};
    for (size_t next = 0; next < folder->packages.count;) {
        struct pool scratch = {0};
        package_list project = take_project(folder, &next);
        bool updated = update_project(&scratch, seal, &project, error);
        pool_free(&scratch);
        if (!updated || (has_files(&project) &&
                         !VECTOR_PUSH(pool, error, &projects, project.items[0]->project)))
            return false;
    }
    return update_root(pool, seal, &projects, error);
}
