#include "commands/mirror/directory.h"

#include "base/monitor.h"
#include "base/path.h"

#include "base/system.h"
#include "base/text.h"
#include "formats/packages.h"
#include "formats/wheel_variant.h"
#include "tree/publish.h"

/* A commit writes the whole state, so the time between two is this many times that of the last. */
enum {
    COMMIT_SPACING = 20
};

const char *mirror_path(struct pool *pool, const struct mirror_directory *output,
                        const struct folder *folder, const char *name, struct error *error) {
    return pool_format(pool, error, "%s%s%s/%s", output->root,
                       path_ends_in_separator(output->root) ? "" : "/", folder->name, name);
}

const char *mirror_staged_path(struct pool *pool, const struct mirror_directory *output,
                               const struct folder *folder, const char *name, struct error *error) {
    return pool_format(pool, error, "%s/" STAGING_FOLDER "/%s/%s", output->root, folder->name,
                       name);
}

bool mirror_add_failure(struct mirror_directory *output, const char *path,
                        const struct error *fault, struct error *error) {
    struct pool *pool = &output->state.pool;
    struct error kept = *fault;
    if (kept.status == FATBIN_ERROR_CANCELLED) {
        *error = kept;
        return false;
    }
    /* Excluding a file gets a user past its own faults, and not past the machine's. */
    if (tree_excludes(output->tree, path) &&
        (error_is_the_inputs(&kept) || !file_may_be_read(path)))
        return true;
    struct failure failure = {pool_copy(pool, bytes_of_text(path), error),
                              pool_copy(pool, bytes_of_text(kept.cause), error),
                              pool_copy(pool, bytes_of_text(kept.remedy), error), kept.status};
    return failure.path && failure.cause && failure.remedy &&
           VECTOR_PUSH(pool, error, &output->failures, failure);
}

bool mirror_write(struct mirror_directory *output, const char *name, struct bytes content,
                  struct error *error) {
    struct pool pool = {0};
    struct mapping old = {0};
    const char *path = name ? path_join(&pool, output->root, name, error) : NULL;
    bool may_be_same =
        path && file_info(path).kind == FILE_REGULAR && file_info(path).size == content.size;
    bool sound = path && (!may_be_same || file_map(path, &old, error));
    bool is_same = may_be_same && bytes_equal(old.bytes, content);
    file_unmap(&old);
    output->was_written |= !is_same;
    sound = sound && (is_same || output_write_bytes(&(struct output){.destination = path}, content,
                                                    output->tree, error));
    pool_free(&pool);
    return sound;
}

bool mirror_remove(struct mirror_directory *output, const char *path, struct error *error) {
    if (file_link_info(path).kind == FILE_MISSING)
        return true;
    output->was_written = true;
    return file_delete(path, error);
}

static bool has_hash(const char *path, const char *sha256, bool *has, struct error *error) {
    struct digest digest;
    if (!file_digest(path, &digest, error))
        return false;
    *has = strcmp(digest_hex(&digest).text, sha256) == 0;
    return true;
}

static bool list_hashes(struct pool *pool, const struct folder *folder, struct table *hashes,
                        struct error *error) {
    FOR_EACH (package, &folder->packages) {
        FOR_EACH (file, &(*package)->revisions) {
            if (!table_put_text(pool, hashes, file->name, file->sha256, error) ||
                (!folder->is_conda &&
                 !table_put_text(pool, hashes,
                                 pool_format(pool, error, "%s" METADATA_ENDING, file->name),
                                 (*package)->metadata_sha256, error)))
                return false;
        }
    }
    return true;
}

/* Publishes what the state has, and removes the rest. A killed run's files are hashed first. */
static bool empty_staging(struct pool *pool, struct mirror_directory *output, const char *directory,
                          bool is_left_over, struct error *error) {
    string_list paths = {0};
    struct table hashes = {0};
    const struct folder *folder = NULL;
    FOR_EACH (each, &output->state.folders)
        folder = strcmp((*each)->name, path_name(directory)) == 0 ? *each : folder;
    const char *home = path_join(pool, output->root, path_name(directory), error);
    if (!home || !directory_list(pool, directory, &paths, error) ||
        (folder && !list_hashes(pool, folder, &hashes, error)))
        return false;
    FOR_EACH (staged, &paths) {
        const char *sha256 = table_get_text(&hashes, path_name(*staged));
        const char *path = path_join(pool, home, path_name(*staged), error);
        if (!path)
            return false;
        bool is_due = sha256 && file_link_info(path).kind == FILE_MISSING;
        if (is_due && is_left_over && !has_hash(*staged, sha256, &is_due, error))
            return false;
        bool is_gone = is_due ? directory_create(home, error) && file_move(*staged, path, error)
                              : file_delete(*staged, error);
        if (!is_gone)
            return false;
        output->was_written |= is_due;
    }
    directory_remove_if_empty(directory);
    return true;
}

static bool publish_staged(struct mirror_directory *output, bool is_left_over,
                           struct error *error) {
    struct pool pool = {0};
    string_list directories = {0};
    const char *staging = path_join(&pool, output->root, STAGING_FOLDER, error);
    bool published = staging && (file_info(staging).kind == FILE_MISSING ||
                                 directory_list(&pool, staging, &directories, error));
    FOR_EACH (directory, &directories)
        published = published && empty_staging(&pool, output, *directory, is_left_over, error);
    if (published)
        directory_remove_if_empty(staging);
    pool_free(&pool);
    return published;
}

bool mirror_sync(const struct mirror_directory *output, struct error *error) {
    return !output->tree->syncs_later || file_system_sync(output->root, error);
}

bool mirror_commit(struct mirror_directory *output, struct error *error) {
    if (output->is_read_only)
        return true;
    struct pool pool = {0};
    struct buffer text = {.pool = &pool, .error = error};
    double start = system_seconds();
    if (output->state.is_changed)
        state_format(&output->state, &text);
    bool committed =
        !output->state.is_changed || (!text.failed && mirror_sync(output, error) &&
                                      mirror_write(output, STATE_NAME, buffer_bytes(&text), error));
    pool_free(&pool);
    output->state.is_changed = false;
    output->next_commit = start + (system_seconds() - start) * COMMIT_SPACING;
    return committed && publish_staged(output, false, error);
}

bool mirror_commit_if_due(struct mirror_directory *output, struct error *error) {
    return system_seconds() < output->next_commit || mirror_commit(output, error);
}

/* Its indexes would be replaced, and nothing tells what its names were published as. */
static bool check_is_empty(struct mirror_directory *output, struct error *error) {
    string_list paths = {0};
    if (file_info(output->root).kind == FILE_DIRECTORY &&
        !directory_list(&output->state.pool, output->root, &paths, error))
        return false;
    FOR_EACH (path, &paths) {
        if (path_name(*path)[0] != '.' && strcmp(path_name(*path), "lost+found") != 0)
            return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                             "give -o a new or empty directory; if it is a mirror, restore that "
                             "file from a backup",
                             "%s is not empty, and has no " STATE_NAME, output->root);
    }
    return true;
}

bool mirror_open(struct mirror_directory *output, struct error *error) {
    enum file_kind kind = file_info(output->root).kind;
    if (kind != FILE_MISSING && kind != FILE_DIRECTORY)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o", "%s is not a directory",
                         output->root);
    const char *path = path_join(&output->state.pool, output->root, STATE_NAME, error);
    if (!path || (!output->is_read_only && !directory_create(output->root, error)))
        return false;
    if ((output->is_locked = !output->is_read_only))
        output->lock = directory_lock(output->root);
    if ((output->state.is_changed = file_info(path).kind == FILE_MISSING))
        return check_is_empty(output, error) && mirror_commit(output, error);
    return state_read(&output->state, path, error) &&
           (output->is_read_only || publish_staged(output, true, error));
}

void mirror_close(struct mirror_directory *output) {
    FOR_EACH (folder, &output->state.folders)
        blob_release(&(*folder)->repodata);
    if (output->is_locked)
        directory_unlock(output->lock);
    pool_free(&output->state.pool);
}

/* A hard link to the source's file has changed with it, and is then worth nothing. */
static bool withdraw_altered(struct mirror_directory *output, const struct mirrored *package,
                             const char *path, struct file_info info, struct error *error) {
    struct error fault;
    if (file_is_same(info, package->source_info))
        return output->is_read_only || file_delete(path, error);
    (void)FAIL_WITH(&fault, FATBIN_ERROR_DAMAGED, "put the published file back, or remove this one",
                    "it no longer has the bytes that were published, so the index leaves it out");
    return mirror_add_failure(output, path, &fault, error);
}

/* Mirrors once had hard links to the source, through which a published file could change. */
static bool part_from_source(struct mirror_directory *output, const char *path,
                             struct file_info *info, struct error *error) {
    struct error fault;
    if (!output_copy(&(struct output){path, *info, path}, output->tree, &fault))
        return mirror_add_failure(output, path, &fault, error);
    output->was_written = true;
    *info = file_info(path);
    return true;
}

static bool survey_file(struct pool *pool, struct mirror_directory *output,
                        struct mirrored *package, struct revision *file, struct error *error) {
    const char *path = mirror_path(pool, output, package->folder, file->name, error);
    const char *metadata = path ? pool_format(pool, error, "%s" METADATA_ENDING, path) : NULL;
    if (!metadata)
        return false;
    struct file_info info = file_info(path);
    file->has_metadata = !package->folder->is_conda && file_info(metadata).kind == FILE_REGULAR;
    bool is_shared = !output->is_read_only && file_is_same(info, package->source_info);
    if ((file->is_present = !is_shared && stamp_fits(file->stamp, info)))
        return true;
    if (info.kind != FILE_MISSING && (!monitor_continue(output->tree->monitor, error) ||
                                      !has_hash(path, file->sha256, &file->is_present, error)))
        return false;
    if (is_shared && file->is_present && !part_from_source(output, path, &info, error))
        return false;
    if (file->is_present || file->stamp.size) {
        file->stamp = file->is_present ? stamp_of(info) : (struct stamp){0};
        package->results = file->is_present ? package->results : NO_VALUE;
        output->state.is_changed = true;
    }
    return file->is_present || info.kind == FILE_MISSING ||
           withdraw_altered(output, package, path, info, error);
}

bool mirror_survey(struct mirror_directory *output, struct mirrored *package, struct error *error) {
    struct pool pool = {0};
    bool surveyed = true;
    FOR_EACH (file, &package->revisions)
        surveyed =
            surveyed && (file->is_deleted || survey_file(&pool, output, package, file, error));
    pool_free(&pool);
    return surveyed;
}

static const char *keep_hex(struct mirror_directory *output, struct digest_text hex,
                            struct error *error) {
    return pool_copy(&output->state.pool, bytes_of_text(hex.text), error);
}

static bool stage_metadata(struct pool *pool, struct mirror_directory *output,
                           struct mirrored *package, struct bytes wheel, const char *path,
                           struct error *error) {
    struct bytes metadata;
    const char *demand;
    struct output file = {.destination = pool_format(pool, error, "%s" METADATA_ENDING, path)};
    if (!file.destination || !wheel_read_metadata(pool, wheel, &metadata, &demand, error))
        return false;
    struct digest digest = digest_of(metadata);
    /* Clients would pass over a wheel whose demand is no version specifier. */
    demand = demand[0] && text_is_made_of(demand, " <>=!~,.*+_-") ? demand : NO_VALUE;
    const char *sha256 = keep_hex(output, digest_hex(&digest), error);
    demand = sha256 ? pool_copy(&output->state.pool, bytes_of_text(demand), error) : NULL;
    if (!demand)
        return false;
    package->metadata_sha256 = sha256;
    package->requires_python = demand;
    return output_write_bytes(&file, metadata, output->tree, error);
}

/* The index will repeat what it says. */
static bool check_variant(struct pool *pool, const char *file_name, struct bytes wheel,
                          struct error *error) {
    struct wheel_name name;
    char *text = pool_copy(pool, bytes_of_text(file_name), error);
    if (!text || !wheel_split_name(text, &name) || !name.label[0])
        return text != NULL;
    json_t *document = variant_read(wheel, name.label, error);
    json_decref(document);
    return document != NULL;
}

bool mirror_take_staged(struct mirror_directory *output, struct mirrored *package,
                        struct revision *revision, struct error *error) {
    struct pool pool = {0};
    struct mapping file = {0};
    bool is_conda = package->folder->is_conda;
    const char *path = mirror_staged_path(&pool, output, package->folder, revision->name, error);
    bool taken = path && file_map(path, &file, error);
    if (taken) {
        struct digest digest = digest_of(file.bytes);
        const char *expected = revision->sha256;
        int64_t now = output->tree->source_date < 0 ? time(NULL) : output->tree->source_date;
        revision->stamp = stamp_of(file.info);
        revision->sha256 = keep_hex(output, digest_hex(&digest), error);
        revision->md5 = is_conda ? keep_hex(output, md5_hex_of(file.bytes), error) : NO_VALUE;
        if (!revision->published)
            revision->published =
                revision_upload_time(revision, stamp_of(package->source_info), now);
        revision->is_present = true;
        revision->has_metadata = !is_conda;
        revision->digest = digest;
        taken = revision->sha256 && revision->md5;
        if (taken && expected && strcmp(expected, revision->sha256) != 0)
            taken = FAIL_WITH(error, FATBIN_ERROR_DAMAGED,
                              "download it again, or index the source again",
                              "its SHA-256 is not the recorded %s", expected);
        if (taken && !is_conda)
            taken = check_variant(&pool, revision->name, file.bytes, error) &&
                    stage_metadata(&pool, output, package, file.bytes, path, error);
    }
    file_unmap(&file);
    pool_free(&pool);
    return taken;
}

bool mirror_stage_original(struct mirror_directory *output, struct mirrored *package,
                           const char *sha256, struct revision *original, struct error *error) {
    struct pool pool = {0};
    struct revision staged = {.name = package->name,
                              .sha256 = sha256,
                              .published = original->published,
                              .gpus = NO_VALUE};
    const char *path = mirror_staged_path(&pool, output, package->folder, package->name, error);
    bool sound = path &&
                 output_copy(&(struct output){package->source, package->source_info, path},
                             output->tree, error) &&
                 mirror_take_staged(output, package, &staged, error);
    if (sound)
        *original = staged;
    else if (path)
        file_remove(path);
    pool_free(&pool);
    return sound;
}
