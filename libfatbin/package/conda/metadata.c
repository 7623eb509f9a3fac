/* The files under info/ that a patch makes untrue. */
#include "base/limits.h"
#include "package/archive/package.h"
#include "package/conda/conda.h"
#include "package/python_record.h"

#define PROVENANCE_KEY "fatpatch"
#define BUILD_WORD "fatpatch"

enum {
    BUILD_STRING_LIMIT = 64
};

/* These become part of a path, so they must be plain. */
static const char *name_part(struct pool *pool, const json_t *index, const char *key,
                             struct error *error) {
    const char *value = json_text_of(index, key);
    if (value && value[0] && value[0] != '.' && value[0] != '-' && text_is_made_of(value, "_.+!-"))
        return pool_copy(pool, bytes_of_text(value), error);
    error_set(error, FATBIN_ERROR_DAMAGED, "its " CONDA_INDEX " has no valid %s", key);
    return NULL;
}

static json_int_t next_build_number(const json_t *index) {
    return MIN(json_integer_value(json_object_get(index, "build_number")), INT32_MAX) + 1;
}

/* "h1234_4" becomes "h1234_fatpatch_5", which no later upstream build can be called. */
static const char *bumped_build(struct pool *pool, const char *build, json_int_t number,
                                struct error *error) {
    size_t length = strlen(build);
    while (length && is_digit(build[length - 1]))
        length--;
    struct buffer text = {.pool = pool, .error = error};
    if (length && build[length - 1] != '_')
        buffer_format(&text, "%s_", build);
    else
        buffer_append(&text, bytes_of(build, length));
    buffer_format(&text, "%s%lld",
                  text_ends_with(buffer_text(&text), BUILD_WORD "_") ? "" : BUILD_WORD "_",
                  (long long)number);
    if (!text.failed && text.content.count > BUILD_STRING_LIMIT)
        text.failed =
            !FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                  "its build string is too long to extend; leave out --bump-build-number");
    return text.failed ? NULL : buffer_text(&text);
}

static bool name_from_index(struct pool *pool, struct conda *conda, const json_t *index, bool bump,
                            struct error *error) {
    const char *version = name_part(pool, index, "version", error);
    const char *build = version ? name_part(pool, index, "build", error) : NULL;
    if (!build || !(conda->name = name_part(pool, index, "name", error)))
        return false;
    conda->subdir =
        json_object_get(index, "subdir") ? name_part(pool, index, "subdir", error) : "linux-64";
    conda->stem = pool_format(pool, error, "%s-%s-%s", conda->name, version, build);
    if (bump)
        build = conda->new_build = bumped_build(pool, build, next_build_number(index), error);
    conda->new_stem =
        build ? pool_format(pool, error, "%s-%s-%s", conda->name, version, build) : NULL;
    return conda->subdir && conda->stem && conda->new_stem;
}

bool conda_choose_name(struct input *input, const struct run *run, struct error *error) {
    struct conda *conda = input->state;
    json_t *index = json_parse_object(conda->index, CONDA_INDEX, error);
    bool named = index && name_from_index(&input->pool, conda, index,
                                          run_has_flag(run, FATBIN_BUMP_BUILD_NUMBER), error);
    json_decref(index);
    return named;
}

static json_t *parse_about(const struct conda *conda, struct error *error) {
    return json_parse_object(conda->about.size ? conda->about : bytes_of_text("{}"), CONDA_ABOUT,
                             error);
}

bool conda_about_is_own(struct bytes text) {
    struct error ignored;
    json_t *about = text.size ? json_parse_object(text, CONDA_ABOUT, &ignored) : NULL;
    bool own = json_object_get(json_object_get(about, "extra"), PROVENANCE_KEY) != NULL;
    json_decref(about);
    return own;
}

bool conda_name_original(struct input *input, const char **name, struct error *error) {
    json_t *about = parse_about(input->state, error);
    json_t *provenance = json_object_get(json_object_get(about, "extra"), PROVENANCE_KEY);
    bool is_read = about && json_copy_text(&input->pool, provenance, "original", name, error);
    json_decref(about);
    return is_read;
}

struct changes {
    struct pool *pool;
    const struct input *input;
    const struct conda *conda;
    const struct run *run;
    changed_file_list files;
    tar_change_list *payload;
    tar_change_list *info;
};

static bool change_payload(struct changes *changes, struct tar_change change, struct error *error) {
    return VECTOR_PUSH(changes->pool, error, changes->payload, change) &&
           VECTOR_PUSH(changes->pool, error, &changes->files,
                       (struct changed_file){change.name, change.digest, change.content.size});
}

static bool change_info(struct changes *changes, const char *name, const json_t *value,
                        struct error *error) {
    struct bytes text;
    return json_to_bytes(changes->pool, value, &text, error) &&
           VECTOR_PUSH(changes->pool, error, changes->info,
                       (struct tar_change){name, text, digest_of(text)});
}

/* A link is recorded with its target's hash and size, and its target may be a link. */
static bool list_changed_links(struct changes *changes, struct error *error) {
    for (size_t i = 0; i < changes->files.count; i++) {
        FOR_EACH (link, &changes->conda->links) {
            struct changed_file file = changes->files.items[i];
            if (strcmp(link->target, file.path) != 0 ||
                changed_file_at(&changes->files, link->name))
                continue;
            file.path = link->name;
            if (!within_limit(changes->files.count + 1, LIMIT_GPU_MEMBERS,
                              "names for members with GPU code", error) ||
                !VECTOR_PUSH(changes->pool, error, &changes->files, file))
                return false;
        }
    }
    return true;
}

static bool list_payload_changes(struct changes *changes, struct error *error) {
    FOR_EACH (unit, &changes->input->units) {
        const struct subject *subject = (*unit)->subject;
        struct tar_change change = {(*unit)->location, subject->patched.bytes,
                                    subject->patched_digest};
        if (unit_changes(*unit) && !change_payload(changes, change, error))
            return false;
    }
    if (!list_changed_links(changes, error))
        return false;
    FOR_EACH (record, &changes->conda->python_records) {
        struct bytes text;
        if (!python_record_update(changes->pool, record->name, record->content, &changes->files,
                                  &text, error) ||
            (!bytes_equal(text, record->content) &&
             !change_payload(changes, (struct tar_change){record->name, text, digest_of(text)},
                             error)))
            return false;
    }
    return true;
}

/* An installer overwrites the placeholder wherever it stands, which would ruin a cubin. */
static bool check_placeholder(const struct changes *changes, const struct unit *unit,
                              const char *placeholder, struct error *error) {
    const struct plan *plan = &unit->subject->plan;
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; placeholder && placeholder[0] && i < plan->targets->count; i++) {
            const struct job *job = plan_own_job(module, i);
            if (job && text_contains(store_cubin(&changes->run->batch.store, job), placeholder))
                return FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                            "%s: its new code holds the package's prefix placeholder, which an "
                            "installer would overwrite; patch the installed environment instead",
                            unit->name);
        }
    }
    return true;
}

static bool update_path_entry(const struct changes *changes, json_t *entry, struct error *error) {
    const char *path = json_text_of(entry, "_path");
    const struct unit *unit = path ? package_patched_unit(changes->input, path) : NULL;
    const struct changed_file *file = path ? changed_file_at(&changes->files, path) : NULL;
    if (unit && !check_placeholder(changes, unit, json_text_of(entry, "prefix_placeholder"), error))
        return false;
    return !file || (json_put(entry, "sha256", json_digest(&file->digest), error) &&
                     json_put(entry, "size_in_bytes", json_integer((json_int_t)file->size), error));
}

static bool update_paths(struct changes *changes, struct error *error) {
    if (!changes->conda->paths.size)
        return true;
    json_t *document = json_parse_object(changes->conda->paths, CONDA_PATHS, error);
    json_t *entries = json_object_get(document, "paths");
    bool updated = document != NULL;
    for (size_t i = 0; updated && i < json_array_size(entries); i++)
        updated = update_path_entry(changes, json_array_get(entries, i), error);
    updated = updated && change_info(changes, CONDA_PATHS, document, error);
    json_decref(document);
    return updated;
}

static bool update_index(struct changes *changes, struct error *error) {
    const char *build = changes->conda->new_build;
    int64_t date = changes->run->source_date;
    if (!build && date < 0)
        return true;
    json_t *index = json_parse_object(changes->conda->index, CONDA_INDEX, error);
    bool updated = index &&
                   (!build || (json_put(index, "build", json_string(build), error) &&
                               json_put(index, "build_number",
                                        json_integer(next_build_number(index)), error))) &&
                   (date < 0 || json_put(index, "timestamp", json_integer(date * 1000), error)) &&
                   change_info(changes, CONDA_INDEX, index, error);
    json_decref(index);
    return updated;
}

static bool update_about(struct changes *changes, struct error *error) {
    struct digest original = digest_of(changes->input->content.bytes);
    json_t *about = parse_about(changes->conda, error);
    bool updated = about &&
                   (json_is_object(json_object_get(about, "extra")) ||
                    json_put(about, "extra", json_object(), error)) &&
                   json_put(json_object_get(about, "extra"), PROVENANCE_KEY,
                            json_pack("{ss ss ss+ so}", "version", FATBIN_VERSION, "targets",
                                      changes->run->target_names, "original", changes->conda->stem,
                                      conda_extension(changes->conda), "original_sha256",
                                      json_digest(&original)),
                            error) &&
                   change_info(changes, CONDA_ABOUT, about, error);
    json_decref(about);
    return updated;
}

bool conda_list_changes(struct pool *pool, const struct input *input, const struct run *run,
                        tar_change_list *payload, tar_change_list *info, struct error *error) {
    struct changes changes = {pool, input, input->state, run, .payload = payload, .info = info};
    return list_payload_changes(&changes, error) && update_paths(&changes, error) &&
           update_index(&changes, error) && update_about(&changes, error);
}
