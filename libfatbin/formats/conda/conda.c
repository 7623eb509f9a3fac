#include "formats/conda/conda.h"

#include "archive/tar.h"
#include "archive/zip_writer.h"
#include "base/path.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/conda_spec.h"
#include "formats/formats.h"
#include "formats/packages.h"

/* Clients take a timestamp up to the end of the year 9999 to be in seconds. */
#define LAST_TIMESTAMP_IN_SECONDS 253402300799

bool conda_split_name(char *text, struct conda_name *name) {
    name->extension = text_ends_with(text, ".conda") ? ".conda" : ".tar.bz2";
    if (!text_ends_with(text, name->extension) || !text_is_made_of(text, "_.+!-"))
        return false;
    text[strlen(text) - strlen(name->extension)] = 0;
    const char **parts[] = {&name->build, &name->version};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        char *dash = strrchr(text, '-');
        if (!dash || dash == text || !dash[1])
            return false;
        *dash = 0;
        *parts[i] = dash + 1;
    }
    name->name = text;
    return true;
}

bool conda_own_name(struct node *node, struct conda_name *name, const char **subdir,
                    struct error *error) {
    const struct conda *conda = node->state;
    char *text =
        pool_format(&node->input->pool, error, "%s%s", node->package.stem, conda_extension(conda));
    *subdir = conda->subdir;
    return text && (conda_split_name(text, name) ||
                    FAIL_DAMAGED(error, "its " CONDA_INDEX " gives no package's name"));
}

int64_t conda_later_timestamp(int64_t timestamp, unsigned seconds) {
    timestamp = MIN(MAX(timestamp, 0), INT64_MAX / 2);
    return timestamp + (int64_t)seconds * (timestamp > LAST_TIMESTAMP_IN_SECONDS ? 1000 : 1);
}

bool conda_take_name(struct node *node, const char *file_name, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct conda *conda = node->state;
    struct conda_name own;
    struct conda_name given;
    const char *subdir;
    char *text = pool_copy(pool, bytes_of_text(file_name), error);
    if (!text || !conda_own_name(node, &own, &subdir, error))
        return false;
    if (!conda_split_name(text, &given) || strcmp(own.name, given.name) != 0 ||
        strcmp(own.version, given.version) != 0 || strcmp(own.extension, given.extension) != 0)
        return FAIL(error, FATBIN_ERROR_USAGE, "clients would not install it as %s", file_name) ||
               FAIL_ADVISING(error, "name it %s%s, in which only the build string may differ",
                             node->package.stem, own.extension);
    conda->new_build = strcmp(own.build, given.build) == 0 ? NULL : given.build;
    if (conda->new_build && strlen(given.build) > CONDA_BUILD_LIMIT)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose a shorter one",
                         "a build string has at most %d characters, and %s has more",
                         CONDA_BUILD_LIMIT, given.build);
    conda->new_stem = pool_format(pool, error, "%s-%s-%s", own.name, own.version, given.build);
    return conda->new_stem != NULL;
}

void conda_require_cuda(struct node *node, unsigned major) {
    ((struct conda *)node->state)->cuda_major = major;
}

#define ABOUT_KEY "fatpatch"

/* Conda's specifications have a reader stop at a version that it does not know. */
static bool check_version(const json_t *document, const char *key, json_int_t known,
                          struct error *error) {
    return json_integer_value(json_object_get(document, key)) <= known ||
           FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                     "its %s is newer than this fatpatch", key);
}

/* A member that is missing counts as an empty object. */
static json_t *parse(const struct node *node, const char *name, struct error *error) {
    const struct member *member = archive_find_member(node, name);
    return json_parse_object(member && member->content && member->size ? member->content->bytes
                                                                       : bytes_of_text("{}"),
                             name, error);
}

/* These become part of a path, so they must be plain. */
static const char *name_part(const json_t *index, const char *key, struct error *error) {
    const char *value = json_text_of(index, key);
    if (value && value[0] && value[0] != '.' && value[0] != '-' && text_is_made_of(value, "_.+!-"))
        return value;
    error_set(error, FATBIN_ERROR_DAMAGED, "its " CONDA_INDEX " has no valid %s", key);
    return NULL;
}

static bool read_index(struct node *node, const json_t *index, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct conda *conda = node->state;
    const char *version = name_part(index, "version", error);
    const char *build = version ? name_part(index, "build", error) : NULL;
    const char *name = build ? name_part(index, "name", error) : NULL;
    const char *subdir =
        json_object_get(index, "subdir") ? name_part(index, "subdir", error) : "linux-64";
    node->package.record = CONDA_INDEX;
    return name && subdir && (conda->subdir = pool_copy(pool, bytes_of_text(subdir), error)) &&
           (conda->new_stem = node->package.stem =
                pool_format(pool, error, "%s-%s-%s", name, version, build));
}

bool conda_describe(struct node *node, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct error ignored;
    json_t *index = parse(node, CONDA_INDEX, error);
    json_t *about = parse(node, CONDA_ABOUT, &ignored);
    json_t *ours = json_object_get(json_object_get(about, "extra"), ABOUT_KEY);
    bool is_read =
        index && read_index(node, index, error) &&
        json_copy_text(pool, ours, "original", &node->package.made_from, error) &&
        json_copy_text(pool, ours, "original_sha256", &node->package.made_from_sha256, error);
    json_decref(index);
    json_decref(about);
    return is_read;
}

/* An installer overwrites the placeholder wherever it stands, which would ruin a cubin. */
static bool check_placeholder(const struct node *binary, const char *placeholder,
                              struct error *error) {
    struct gains gains = {0};
    if (!binary->input->tree->handler->list_gains(binary, &gains, error))
        return false;
    FOR_EACH (cubin, &gains.cubins) {
        if (text_contains(*cubin, placeholder))
            return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                             "patch the installed environment instead",
                             "%s: its new code holds the package's prefix placeholder, which an "
                             "installer would overwrite",
                             binary->name);
    }
    return true;
}

static bool update_paths(struct node *node, json_t *document, const struct recorded_files *changed,
                         struct error *error) {
    struct conda_record record = {CONDA_PATHS, document};
    json_t *entries = conda_record_entries(record);
    struct table binaries = {0};
    bool updated = true;
    FOR_EACH (child, &node->children)
        updated = updated &&
                  (!(*child)->binary || !(*child)->changes ||
                   table_put_text(changed->pool, &binaries, (*child)->location, *child, error));
    for (size_t i = 0; updated && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const struct node *binary = table_get_text(&binaries, json_text_of(entry, "_path"));
        const char *placeholder = json_text_of(entry, "prefix_placeholder");
        updated = !binary || !placeholder || !placeholder[0] ||
                  check_placeholder(binary, placeholder, error);
    }
    bool is_changed;
    return updated && conda_record_update(record, changed, &is_changed, error);
}

/* Solvers take the later of two builds that are otherwise alike. */
static bool update_index(const struct node *node, json_t *index, struct error *error) {
    const struct tree *tree = node->input->tree;
    const char *build = ((const struct conda *)node->state)->new_build;
    unsigned cuda_major = ((const struct conda *)node->state)->cuda_major;
    json_int_t number = MIN(json_integer_value(json_object_get(index, "build_number")), INT32_MAX);
    json_int_t later =
        conda_later_timestamp(json_integer_value(json_object_get(index, "timestamp")), 1);
    if (tree_has_flag(tree, FATBIN_BUMP_BUILD_NUMBER) &&
        !json_put(index, "build_number", json_integer(number + 1), error))
        return false;
    if (build && (!json_put(index, "build", json_string(build), error) ||
                  !json_put(index, "timestamp", json_integer(later), error)))
        return false;
    if (cuda_major && !conda_record_require_cuda(index, cuda_major, false, error))
        return false;
    return tree->source_date < 0 ||
           json_put(index, "timestamp", json_integer(tree->source_date * 1000), error);
}

static bool update_about(struct node *node, json_t *about, const struct digest *original,
                         struct error *error) {
    if (node->input->tree->restores) {
        json_object_del(json_object_get(about, "extra"), ABOUT_KEY);
        return true;
    }
    return (json_is_object(json_object_get(about, "extra")) ||
            json_put(about, "extra", json_object(), error)) &&
           json_put(json_object_get(about, "extra"), ABOUT_KEY,
                    json_pack("{ss ss ss+ so}", "version", FATBIN_VERSION, "targets",
                              provenance_targets(node, error), "original", node->package.stem,
                              conda_extension(node->state), "original_sha256",
                              json_digest(original)),
                    error);
}

static bool put_member(struct node *node, const char *name, struct bytes text, member_list *added,
                       struct error *error) {
    struct member new = {name, name, .is_file = true};
    struct member *old = archive_find_member(node, name);
    member_change(old ? old : &new, text, digest_of(text));
    return old || VECTOR_PUSH(&node->input->pool, error, added, new);
}

static bool put_document(struct node *node, const char *name, const json_t *document,
                         member_list *added, struct error *error) {
    struct bytes text;
    return json_to_bytes(&node->input->pool, document, &text, error) &&
           put_member(node, name, text, added, error);
}

static bool read_provenance(const struct node *node, struct provenance *record,
                            struct error *error) {
    const struct member *member = archive_find_member(node, CONDA_PROVENANCE);
    *record = (struct provenance){.pool = &node->input->pool};
    if (!member)
        return true;
    struct bytes text = member->content ? member->content->bytes : bytes_of_text("");
    return provenance_read(record, CONDA_PROVENANCE, text, error);
}

static bool update_provenance(struct node *node, const json_t *index, struct digest original,
                              member_list *added, struct error *error) {
    struct provenance record;
    if (!read_provenance(node, &record, error))
        return false;
    const char *input =
        pool_format(record.pool, error, "%s%s", node->package.stem, conda_extension(node->state));
    if (!input || !provenance_update(&record, node, input, original, NULL, error))
        return false;
    if (!record.files.count) {
        struct member *old = archive_find_member(node, CONDA_PROVENANCE);
        if (old)
            old->fate = MEMBER_GOES;
        return true;
    }
    record.type = "library";
    record.name = json_text_of(index, "name");
    record.version = json_text_of(index, "version");
    struct bytes text;
    return provenance_write(&record, node->input->tree->source_date, &text, error) &&
           put_member(node, CONDA_PROVENANCE, text, added, error);
}

bool conda_update_info(struct node *node, const struct recorded_files *changed, member_list *added,
                       struct error *error) {
    const struct tree *tree = node->input->tree;
    struct digest original = digest_of(node->content->bytes);
    json_t *paths = parse(node, CONDA_PATHS, error);
    json_t *index = paths ? parse(node, CONDA_INDEX, error) : NULL;
    json_t *about = index ? parse(node, CONDA_ABOUT, error) : NULL;
    bool keeps_index = !tree_has_flag(tree, FATBIN_BUMP_BUILD_NUMBER) && tree->source_date < 0 &&
                       !((const struct conda *)node->state)->new_build;
    bool updated = about != NULL;
    if (updated && archive_find_member(node, CONDA_PATHS))
        updated = update_paths(node, paths, changed, error) &&
                  put_document(node, CONDA_PATHS, paths, added, error);
    if (updated && !keeps_index)
        updated = update_index(node, index, error) &&
                  put_document(node, CONDA_INDEX, index, added, error);
    updated = updated && update_about(node, about, &original, error) &&
              put_document(node, CONDA_ABOUT, about, added, error);
    updated = updated && update_provenance(node, index, original, added, error);
    json_decref(paths);
    json_decref(index);
    json_decref(about);
    return updated;
}

/* Where a package goes whose name would be the original's. */
#define SUBFOLDER "patched"

static bool bids(struct bytes prefix) {
    return zip_starts(prefix) || compression_of(prefix) == COMPRESSION_BZIP2;
}

static bool is_payload(struct bytes name) {
    return text_take(&name, "pkg-") && !text_contains(name, "/") &&
           text_is(bytes_from(name, name.size - MIN(name.size, strlen(".tar.zst"))), ".tar.zst");
}

/* Only all of a .tar.bz2 can tell for certain, so the visit may yet find it to be a plain tar. */
static bool probe(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree;
    if (zip_starts(content))
        return zip_has(content, is_payload) ||
               (text_ends_with(location, ".conda") && !zip_has(content, NULL));
    uint8_t name[TAR_BLOCK_SIZE];
    size_t size = sizeof name;
    struct error ignored;
    return name_matches(path_name(location), "*-*-*.tar.bz2") ||
           (decoder_peek(content, name, &size, &ignored) &&
            bytes_start_with(bytes_of(name, size), bytes_of_text("info/")));
}

static bool is_metadata(const struct node *node, const char *name) {
    return strcmp(name, CONDA_INDEX) == 0 || strcmp(name, CONDA_PATHS) == 0 ||
           strcmp(name, CONDA_ABOUT) == 0 || strcmp(name, CONDA_PROVENANCE) == 0 ||
           archive_records_include(node, name);
}

static bool list_sizes(struct node *node, struct bytes text, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct conda *conda = node->state;
    json_t *document = json_parse_object(text, CONDA_PATHS, error);
    json_t *entries = json_object_get(document, "paths");
    uint64_t *sizes = document && check_version(document, "paths_version", 1, error)
                          ? POOL_NEW(pool, uint64_t, json_array_size(entries), error)
                          : NULL;
    bool listed = sizes != NULL;
    for (size_t i = 0; listed && i < json_array_size(entries); i++) {
        const char *path = json_text_of(json_array_get(entries, i), "_path");
        json_t *size = json_object_get(json_array_get(entries, i), "size_in_bytes");
        sizes[i] = (uint64_t)json_integer_value(size);
        listed = !path || !json_is_integer(size) ||
                 table_put_text(pool, &conda->listed_sizes,
                                pool_copy(pool, bytes_of_text(path), error), &sizes[i], error);
    }
    json_decref(document);
    return listed;
}

static bool take_member(void *context, struct member *member, struct error *error) {
    struct node *node = context;
    const struct conda *conda = node->state;
    return conda->walk.take(context, member, error) &&
           (!member->content || strcmp(member->name, CONDA_PATHS) != 0 ||
            list_sizes(node, member->content->bytes, error));
}

/* Slightly wrong sizes are common in real packages, and conda only warns of them. */
static bool admits_member(void *context, const struct member *member, struct error *error) {
    const struct conda *conda = ((const struct node *)context)->state;
    const uint64_t *size = table_get_text(&conda->listed_sizes, member->name);
    if (!conda->walk.admits(context, member, error))
        return false;
    return !size || member->size / 2 <= *size + MIB ||
           FAIL_DAMAGED(error,
                        "the member %s inflates to %" PRIu64 " bytes, far past its stated %" PRIu64,
                        member->name, member->size, *size);
}

static bool unpack(struct node *node, struct blob *tar, struct error *error) {
    struct unpacking unpacking = ((const struct conda *)node->state)->walk;
    unpacking.take = take_member;
    unpacking.admits = admits_member;
    return tar_unpack(tar, &unpacking, error);
}

static bool unpack_from_zip(struct node *node, const struct zip_member *stored,
                            struct error *error) {
    size_t first = node->members.count;
    struct blob *tar = zip_extract(stored, node->content, error);
    bool sound = tar && (unpack(node, tar, error) || FAIL_IN(error, "%s", stored->name));
    blob_release(&tar);
    size_t count = node->members.count - first;
    return sound &&
           (!count ||
            members_check_names(&(member_list){node->members.items + first, count, count}, error));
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

static bool open_zip(struct node *node, struct conda *conda, struct error *error) {
    struct pool *pool = &node->input->pool;
    if (!zip_open(pool, node->content->bytes, node->budget, &conda->zip, error) ||
        !zip_check_readable(&conda->zip, error) || !check_format(pool, &conda->zip, error))
        return false;
    FOR_EACH (member, &conda->zip.members) {
        const struct zip_member **role = text_starts_with(member->name, "info-") ? &conda->info_tar
                                         : text_starts_with(member->name, "pkg-")
                                             ? &conda->payload_tar
                                             : NULL;
        if (role &&
            (*role || member->method != ZIP_STORED || !text_ends_with(member->name, ".tar.zst")))
            return FAIL_DAMAGED(error, "the member %s has no place in a .conda, or is deflated",
                                member->name);
        if (role)
            *role = member;
    }
    return (conda->info_tar && conda->payload_tar) ||
           FAIL_DAMAGED(error, "its info- or pkg- archive is missing");
}

static bool read_info(struct node *node, bool is_zip, struct error *error) {
    struct conda *conda = node->state;
    if (!is_zip)
        return unpack(node, node->content, error);
    return open_zip(node, conda, error) && unpack_from_zip(node, conda->info_tar, error);
}

static bool visit(struct node *node, struct error *error) {
    struct conda *conda = node->state = POOL_NEW(&node->input->pool, struct conda, 1, error);
    bool is_zip = zip_starts(node->content->bytes);
    bool passes_over;
    if (!conda)
        return false;
    conda->walk = walk_members(node);
    bool is_read = read_info(node, is_zip, error);
    if (!is_zip && !archive_find_member(node, CONDA_INDEX)) {
        node->format = &tar_format;
        return is_read && archive_records_find_obstacle(node, error);
    }
    conda->info_count = node->members.count;
    if (!is_read || !conda_describe(node, error) || !walk_passes_over(node, &passes_over, error))
        return false;
    if (passes_over)
        return true;
    is_read = is_zip ? unpack_from_zip(node, conda->payload_tar, error)
                     : members_check_names(&node->members, error);
    return is_read && archive_records_find_obstacle(node, error);
}

static bool compare_with_paths(struct node *node, const struct recorded_files *files, bool has_all,
                               string_list *faults, struct error *error) {
    const struct member *paths = archive_find_member(node, CONDA_PATHS);
    if (!paths || !paths->content)
        return !has_all ||
               node_add_note(node, "it has no " CONDA_PATHS ", and so no hashes to check", error);
    struct conda_record record = {CONDA_PATHS,
                                  json_parse_object(paths->content->bytes, CONDA_PATHS, error)};
    bool audited = record.document && conda_record_audit(record, files, has_all, faults, error);
    json_decref(record.document);
    return audited;
}

static bool audit(struct node *node, string_list *faults, struct error *error) {
    struct recorded_files files = {.pool = &node->input->pool};
    if (!archive_records_list(node, true, &files, error))
        return false;
    /* A hard link has the content of its target. */
    FOR_EACH (link, &node->members) {
        const struct recorded_file *target =
            link->stated_target ? recorded_at(&files, link->target) : NULL;
        if (target && !recorded_add(&files, link->name, *target, error))
            return false;
    }
    if (!compare_with_paths(node, &files, true, faults, error))
        return false;
    struct provenance record;
    return read_provenance(node, &record, error) ? provenance_audit(&record, node, faults, error)
                                                 : provenance_add_damage(files.pool, faults, error);
}

/* Only the hashes of members with GPU code are made anew, so any other stays as wrong as it was. */
static bool check_source(struct node *node, struct error *error) {
    struct recorded_files files = {.pool = &node->input->pool};
    string_list faults = {0};
    struct provenance record;
    if (!read_provenance(node, &record, error))
        return false;
    return archive_records_list(node, false, &files, error) &&
           compare_with_paths(node, &files, false, &faults, error) &&
           (!faults.count || FAIL_DAMAGED(error, "the member %s", faults.items[0]));
}

static bool add_tar(struct zip_writer *zip, struct zip_member stored,
                    const struct tar_rewrite *rewrite, struct blob **tar, struct error *error) {
    struct draft *scratch = draft_create(system_temporary_directory(), error);
    *tar = scratch && tar_rewrite(rewrite, scratch, error) ? blob_of_draft(scratch, error) : NULL;
    draft_close(scratch);
    stored.modified = rewrite->modified < 0 ? stored.modified : zip_time(rewrite->modified);
    return *tar && stored.name && zip_add(zip, stored, (*tar)->bytes, error);
}

static bool rebuild(struct node *node, struct draft *draft, struct error *error) {
    const struct tree *tree = node->input->tree;
    const struct conda *conda = node->state;
    struct recorded_files changed = {.pool = &node->input->pool};
    member_list added = {0};
    if (!archive_records_update(node, &changed, error) ||
        !conda_update_info(node, &changed, &added, error))
        return false;
    struct tar_rewrite info = {node->content->bytes, node->members.items, conda->info_count,
                               added.items,          tree->source_date,   tree->options.jobs,
                               tree->monitor,        added.count};
    if (!conda->info_tar)
        return tar_rewrite(&info, draft, error);
    struct tar_rewrite payload = {conda->payload_tar->stored,
                                  info.members + info.member_count,
                                  node->members.count - info.member_count,
                                  NULL,
                                  info.modified,
                                  info.threads,
                                  .monitor = info.monitor};
    info.stored = conda->info_tar->stored;

    struct zip_writer zip = {changed.pool, draft, info.threads, .monitor = info.monitor};
    struct blob *tars[2] = {0}; /* They stay until the zip has been read back. */
    bool written = true;
    FOR_EACH (member, &conda->zip.members) {
        bool is_info = member == conda->info_tar;
        struct zip_member renamed = *member;
        /* Installers find the tars by the package's file name. */
        renamed.name = node->parent ? member->name
                                    : pool_format(zip.pool, error, "%s-%s.tar.zst",
                                                  is_info ? "info" : "pkg", conda->new_stem);
        written = written &&
                  (is_info || member == conda->payload_tar
                       ? add_tar(&zip, renamed, is_info ? &info : &payload, &tars[is_info], error)
                       : zip_copy(&zip, *member, error));
    }
    written = written && zip_finish(&zip, error);
    blob_release(&tars[0]);
    blob_release(&tars[1]);
    return written;
}

static bool read_member(const struct node *node, struct pool *pool, const char *name,
                        struct bytes *text) {
    const struct member *member = archive_find_member(node, name);
    struct error ignored;
    *text = member && member->content
                ? bytes_of(pool_copy(pool, member->content->bytes, &ignored), member->size)
                : (struct bytes){0};
    return text->data != NULL;
}

static const char *choose_output(struct node *node, const char *directory, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct conda *conda = node->state;
    const char *name = pool_format(pool, error, "%s%s", node->package.stem, conda_extension(conda));
    const char *path = name ? path_join(pool, directory, name, error) : NULL;
    conda->in_subfolder =
        path && (!node->input->source.output_dir || file_is_same(file_info(path), node->info));
    if (!conda->in_subfolder)
        return path;
    /* The platform's name must not stand twice in the path, or conda cannot install from it. */
    const char *base = path_resolve(pool, directory, error);
    if (base && strcmp(path_name(base), conda->subdir) == 0)
        base = path_parent(pool, base, error);
    return base ? pool_format(pool, error, "%s/" SUBFOLDER "/%s/%s", base, conda->subdir, name)
                : NULL;
}

/* A channel is the directory above the one that is named for the platform. */
static bool advise_indexing(struct node *node, const char *directory, struct error *error) {
    struct pool *pool = &node->input->pool;
    const struct conda *conda = node->state;
    const char *const index[] = {"python", "-m", "conda_index", path_parent(pool, directory, error),
                                 NULL};
    return strcmp(path_name(directory), conda->subdir) == 0
               ? index[3] && input_add_step(node->input, "index the channel", index, error)
               : node_add_note(
                     node,
                     pool_format(
                         pool, error,
                         "to serve it, put it in CHANNEL/%s and run: python -m conda_index CHANNEL",
                         conda->subdir),
                     error);
}

/* To a solver the patched package is the installed one, so `update` and `--force-reinstall` keep
 * the original. Naming the file does replace it. */
static bool advise(struct node *node, struct error *error) {
    struct input *input = node->input;
    const char *path = path_resolve(&input->pool, node->output, error);
    const char *directory = path ? path_parent(&input->pool, path, error) : NULL;
    const char *const conda[] = {"conda", "install", "--yes", path, NULL};
    const char *const micromamba[] = {"micromamba", "install", "--yes", path, NULL};
    const struct conda *package = node->state;
    if (!directory)
        return false;
    if (package->in_subfolder &&
        !node_add_note(node, "it has the original's name, so it went into a subfolder", error))
        return false;
    if (!package->new_build && !advise_indexing(node, directory, error))
        return false;
    return input_add_step(input, "install it over the original, in the active environment", conda,
                          error) &&
           input_add_step(input, "the same with micromamba", micromamba, error);
}

const struct format conda_format = {
    .name = "conda",
    .bids = bids,
    .probe = probe,
    .visit = visit,
    .is_metadata = is_metadata,
    .check_source = check_source,
    .rebuild = rebuild,
    .audit = audit,
    .read = read_member,
    .choose_output = choose_output,
    .advise = advise,
};
