#include "base/limits.h"
#include "base/path.h"
#include "package/archive/package.h"
#include "package/conda/conda.h"
#include "package/kinds.h"
#include "package/python_record.h"

#include <stdlib.h>

/* Where a package goes whose name would be the original's. */
#define SUBFOLDER "patched"

struct scan {
    struct input *input;
    struct conda *conda;
    struct run *run;
    json_t *listed_sizes; /* From paths.json, by path. */
    uint64_t records_size;
};

static bool read_text(struct pool *pool, const struct tar_member *member, struct bytes *content,
                      struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    struct digest ignored;
    if (!tar_extract(member, &(struct member_sink){.text = &text}, &ignored, NULL, error))
        return false;
    *content = buffer_bytes(&text);
    return true;
}

/* Conda's specifications have a reader stop at a version that it does not know. */
static bool check_version(const json_t *document, const char *key, json_int_t known,
                          struct error *error) {
    return json_integer_value(json_object_get(document, key)) <= known ||
           FAIL(error, FATBIN_ERROR_UNSUPPORTED, "its %s is newer than this fatpatch; upgrade that",
                key);
}

static bool list_sizes(struct scan *scan, struct error *error) {
    json_t *document = json_parse_object(scan->conda->paths, CONDA_PATHS, error);
    json_t *entries = json_object_get(document, "paths");
    bool listed = document && check_version(document, "paths_version", 1, error);
    for (size_t i = 0; listed && i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        json_t *size = json_object_get(entry, "size_in_bytes");
        if (json_text_of(entry, "_path") && json_is_integer(size))
            listed = json_put(scan->listed_sizes, json_text_of(entry, "_path"), json_incref(size),
                              error);
    }
    json_decref(document);
    return listed;
}

static bool scan_info(struct scan *scan, const struct tar_member *member, struct error *error) {
    struct conda *conda = scan->conda;
    struct bytes *text = strcmp(member->name, CONDA_INDEX) == 0   ? &conda->index
                         : strcmp(member->name, CONDA_PATHS) == 0 ? &conda->paths
                         : strcmp(member->name, CONDA_ABOUT) == 0 ? &conda->about
                                                                  : NULL;
    return !text || !member->is_file ||
           (read_text(&scan->input->pool, member, text, error) &&
            (text != &conda->paths || list_sizes(scan, error)));
}

/* Slightly wrong sizes are common in real packages, and conda only warns of them. */
static bool check_size(const struct scan *scan, const struct tar_member *member,
                       struct error *error) {
    const json_t *listed = json_object_get(scan->listed_sizes, member->name);
    uint64_t size = (uint64_t)json_integer_value(listed);
    return !listed || member->size / 2 <= size + MIB ||
           FAIL_DAMAGED(error,
                        "the member %s inflates to %" PRIu64 " bytes, far past its stated %" PRIu64,
                        member->name, member->size, size);
}

static bool note_file(const struct scan *scan, const struct tar_member *member,
                      struct digest digest, struct error *error) {
    if (!scan->run->operation->audits)
        return true;
    struct changed_file file = {pool_copy(&scan->input->pool, bytes_of_text(member->name), error),
                                digest, member->size};
    return file.path && VECTOR_PUSH(&scan->input->pool, error, &scan->conda->files, file);
}

static bool scan_member(void *context, const struct tar_member *member, struct error *error) {
    struct scan *scan = context;
    struct pool *pool = &scan->input->pool;
    if (strncmp(member->name, "info/", strlen("info/")) == 0)
        return scan_info(scan, member, error);
    if (member->target) {
        struct conda_link link = {pool_copy(pool, bytes_of_text(member->name), error),
                                  pool_copy(pool, bytes_of_text(member->target), error)};
        return link.name && link.target && VECTOR_PUSH(pool, error, &scan->conda->links, link);
    }
    if (member->is_file && python_record_has_name(member->name)) {
        struct tar_change record = {.name = pool_copy(pool, bytes_of_text(member->name), error)};
        scan->records_size += member->size;
        return record.name &&
               within_limit(scan->records_size, LIMIT_METADATA_SIZE, "bytes of metadata", error) &&
               read_text(pool, member, &record.content, error) &&
               note_file(scan, member, digest_of(record.content), error) &&
               VECTOR_PUSH(pool, error, &scan->conda->python_records, record);
    }
    struct digest digest;
    struct mapping binary = {0};
    bool scanned =
        !member->is_file ||
        (check_size(scan, member, error) &&
         tar_extract(member, &(struct member_sink){.spools = true}, &digest, &binary, error) &&
         note_file(scan, member, digest, error) &&
         (!binary.bytes.size ||
          package_add_unit(scan->input, member->name, &digest, &binary, scan->run, error)));
    file_unmap(&binary);
    return scanned;
}

static bool scan_tar(struct scan *scan, struct bytes stored, struct error *error) {
    return tar_visit(stored, scan_member, scan, scan->run->monitor, error);
}

static bool scan_zip_member(struct scan *scan, const struct zip_member *member,
                            struct error *error) {
    struct digest ignored;
    return zip_extract(member, &(struct member_sink){0}, &ignored, NULL, error) &&
           (scan_tar(scan, member->stored, error) || FAIL_IN(error, "%s", member->name));
}

static bool check_format(struct pool *pool, const struct zip *zip, struct error *error) {
    const struct zip_member *member = zip_find(zip, "metadata.json");
    struct bytes text;
    if (!member)
        return true;
    json_t *document =
        zip_read(pool, member, &text, error) ? json_parse_object(text, member->name, error) : NULL;
    bool known = document && check_version(document, "conda_pkg_format_version", 2, error);
    json_decref(document);
    return known;
}

static bool open_zip(struct input *input, struct conda *conda, struct error *error) {
    if (!zip_open(&input->pool, input->content.bytes, &conda->zip, error) ||
        !zip_check(&input->pool, &conda->zip, error) ||
        !check_format(&input->pool, &conda->zip, error))
        return false;
    FOR_EACH (member, &conda->zip.members) {
        struct bytes name = bytes_of_text(member->name);
        const struct zip_member **role = text_take(&name, "info-")  ? &conda->info_member
                                         : text_take(&name, "pkg-") ? &conda->payload_member
                                                                    : NULL;
        if (role &&
            (*role || member->method != ZIP_STORED || !text_ends_with(member->name, ".tar.zst")))
            return FAIL_DAMAGED(error, "the member %s has no place in a .conda, or is deflated",
                                member->name);
        if (role)
            *role = member;
    }
    return (conda->info_member && conda->payload_member) ||
           FAIL_DAMAGED(error, "its info- or pkg- archive is missing");
}

/* The platform's name must not stand twice in the path, or conda cannot install from it. */
static const char *subfolder_for(struct input *input, const struct conda *conda,
                                 const char *directory, struct error *error) {
    const char *base = path_resolve(&input->pool, directory, error);
    if (base && strcmp(path_name(base), conda->subdir) == 0)
        base = path_parent(&input->pool, base, error);
    return base ? pool_format(&input->pool, error, "%s/" SUBFOLDER "/%s", base, conda->subdir)
                : NULL;
}

static bool choose_output(struct input *input, struct conda *conda, struct run *run,
                          struct error *error) {
    struct pool *pool = &input->pool;
    const char *directory = package_directory(input, error);
    const char *name = pool_format(pool, error, "%s%s", conda->new_stem, conda_extension(conda));
    const char *path = directory && name ? path_join(pool, directory, name, error) : NULL;
    if (!path)
        return false;
    conda->in_subfolder =
        file_is_same(file_info(path), input->info) || (!input->output_dir && !conda->new_build);
    if (conda->in_subfolder)
        directory = subfolder_for(input, conda, directory, error);
    return directory && package_choose_output(input, directory, name, run, error);
}

/* Reads as far as the name, which for a .tar.bz2 is all of it, then the rest if that is needed. */
static bool scan_package(struct scan *scan, struct error *error) {
    struct input *input = scan->input;
    struct conda *conda = scan->conda;
    if (zip_starts(input->content.bytes)) {
        if (!open_zip(input, conda, error) || !scan_zip_member(scan, conda->info_member, error))
            return false;
    } else if (!scan_tar(scan, input->content.bytes, error)) {
        bool is_something_else =
            error_is_the_inputs(error) && !conda->index.size && !kind_has_package_name(input->path);
        return is_something_else && input_reject(input, error);
    }
    if (!conda->index.size)
        return input_reject(input, error);
    bool writes = run_writes_packages(scan->run);
    if (writes && input->was_found && conda_about_is_own(conda->about)) {
        /* A .tar.bz2 has been read to its end by now. */
        input->units.count = 0;
        return package_pass_over_own(input, error);
    }
    return conda_choose_name(input, scan->run, error) &&
           (!writes || choose_output(input, conda, scan->run, error)) &&
           (input->action == FATBIN_SKIPPED || !conda->payload_member ||
            scan_zip_member(scan, conda->payload_member, error));
}

static bool open_conda(struct input *input, struct run *run, struct error *error) {
    struct scan scan = {input, POOL_NEW(&input->pool, struct conda, 1, error), run,
                        .listed_sizes = json_object()};
    input->state = scan.conda;
    bool opened =
        scan.conda && (scan.listed_sizes || FAIL_NO_MEMORY(error)) && scan_package(&scan, error);
    json_decref(scan.listed_sizes);
    return opened;
}

/* Ends the visit once about.json is read. */
static bool find_about(void *context, const struct tar_member *member, struct error *error) {
    struct digest ignored;
    if (strcmp(member->name, CONDA_ABOUT) != 0)
        return true;
    tar_extract(member, &(struct member_sink){.text = context}, &ignored, NULL, error);
    return false;
}

static bool is_own_conda(struct bytes package) {
    struct input input = {.content.bytes = package};
    struct conda conda = {0};
    struct error ignored;
    struct buffer about = {.pool = &input.pool, .error = &ignored};
    if (!zip_starts(package) || open_zip(&input, &conda, &ignored))
        tar_visit(conda.info_member ? conda.info_member->stored : package, find_about, &about,
                  &(struct fatbin_callbacks){0}, &ignored);
    bool own = conda_about_is_own(buffer_bytes(&about));
    pool_free(&input.pool);
    return own;
}

/* The links are sorted by name, which is their first field. */
static bool is_link(const struct conda *conda, const char *path) {
    return path && conda->links.count &&
           bsearch(&path, conda->links.items, conda->links.count, sizeof *conda->links.items,
                   compare_strings);
}

static bool audit_conda(struct input *input, string_list *faults, struct error *error) {
    struct conda *conda = input->state;
    VECTOR_SORT(&conda->links, compare_strings);
    if (!conda->paths.size)
        return input_add_note(input, "it has no " CONDA_PATHS ", and so no hashes to check", error);
    struct audit audit = {&input->pool, error, faults, conda->files, false};
    audit_sort(&audit);
    json_t *document = json_parse_object(conda->paths, CONDA_PATHS, error);
    json_t *entries = json_object_get(document, "paths");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *path = json_text_of(entry, "_path");
        const struct changed_file *file = audit_find(&audit, path);
        /* A link may lead into another package, and a directory has no hash. */
        if (file || (json_text_of(entry, "sha256") && !is_link(conda, path)))
            audit_conda_entry(&audit, entry, "sha256", file);
    }
    json_decref(document);
    return document && !audit.failed;
}

const struct input_kind conda_kind = {
    .name = "conda",
    .open = open_conda,
    .check_output = package_check_output,
    .write = conda_write,
    .write_unchanged = output_copy_if_asked,
    .audit = audit_conda,
    .name_original = conda_name_original,
    .is_own = is_own_conda,
};
