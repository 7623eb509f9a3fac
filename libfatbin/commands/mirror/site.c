#include "commands/mirror/site.h"

#include "base/monitor.h"
#include "base/path.h"

#include "base/system.h"
#include "base/text.h"
#include "formats/packages.h"
#include "tree/publish.h"

#define STATE_NAME STATE_FOLDER "/state"
#define STAGING_FOLDER STATE_FOLDER "/staged"

/* A commit writes the whole state, so the time between two is this many times that of the last. */
enum {
    COMMIT_SPACING = 20
};

const char *site_path(struct pool *pool, const struct site *site, const struct folder *folder,
                      const char *name, struct error *error) {
    return pool_format(pool, error, "%s%s%s/%s", site->root,
                       path_ends_in_separator(site->root) ? "" : "/", folder->name, name);
}

const char *site_staged_path(struct pool *pool, const struct site *site,
                             const struct folder *folder, const char *name, struct error *error) {
    return pool_format(pool, error, "%s/" STAGING_FOLDER "/%s/%s", site->root, folder->name, name);
}

bool site_add_failure(struct site *site, const char *path, const struct error *fault,
                      struct error *error) {
    struct pool *pool = &site->state.pool;
    struct error kept = *fault;
    if (kept.status == FATBIN_ERROR_CANCELLED) {
        *error = kept;
        return false;
    }
    /* Excluding a file gets a user past its own faults, and not past the machine's. */
    if (tree_excludes(site->tree, path) && (error_is_the_inputs(&kept) || !file_may_be_read(path)))
        return true;
    struct failure failure = {pool_copy(pool, bytes_of_text(path), error),
                              pool_copy(pool, bytes_of_text(kept.cause), error),
                              pool_copy(pool, bytes_of_text(kept.remedy), error), kept.status};
    return failure.path && failure.cause && failure.remedy &&
           VECTOR_PUSH(pool, error, &site->failures, failure);
}

bool site_write(struct site *site, const char *name, struct bytes content, struct error *error) {
    struct pool pool = {0};
    struct mapping old = {0};
    const char *path = name ? path_join(&pool, site->root, name, error) : NULL;
    bool may_be_same =
        path && file_info(path).kind == FILE_REGULAR && file_info(path).size == content.size;
    bool sound = path && (!may_be_same || file_map(path, &old, error));
    bool is_same = may_be_same && bytes_equal(old.bytes, content);
    file_unmap(&old);
    site->was_written |= !is_same;
    sound = sound && (is_same || output_write_bytes(&(struct output){.destination = path}, content,
                                                    site->tree, error));
    pool_free(&pool);
    return sound;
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
static bool empty_staging(struct pool *pool, struct site *site, const char *directory,
                          bool is_left_over, struct error *error) {
    string_list paths = {0};
    struct table hashes = {0};
    const struct folder *folder = NULL;
    FOR_EACH (each, &site->state.folders)
        folder = strcmp((*each)->name, path_name(directory)) == 0 ? *each : folder;
    const char *home = path_join(pool, site->root, path_name(directory), error);
    if (!home || !directory_list(pool, directory, &paths, error) ||
        (folder && !list_hashes(pool, folder, &hashes, error)))
        return false;
    FOR_EACH (staged, &paths) {
        const char *sha256 = table_get_text(&hashes, path_name(*staged));
        const char *path = path_join(pool, home, path_name(*staged), error);
        bool is_due = path && sha256 && file_link_info(path).kind == FILE_MISSING;
        if (!path || (is_due && is_left_over && !has_hash(*staged, sha256, &is_due, error)) ||
            !(is_due ? directory_create(home, error) && file_move(*staged, path, error)
                     : file_delete(*staged, error)))
            return false;
        site->was_written |= is_due;
    }
    directory_remove_if_empty(directory);
    return true;
}

static bool publish_staged(struct site *site, bool is_left_over, struct error *error) {
    struct pool pool = {0};
    string_list directories = {0};
    const char *staging = path_join(&pool, site->root, STAGING_FOLDER, error);
    bool published = staging && (file_info(staging).kind == FILE_MISSING ||
                                 directory_list(&pool, staging, &directories, error));
    FOR_EACH (directory, &directories)
        published = published && empty_staging(&pool, site, *directory, is_left_over, error);
    if (published)
        directory_remove_if_empty(staging);
    pool_free(&pool);
    return published;
}

bool site_commit(struct site *site, struct error *error) {
    if (site->is_read_only)
        return true;
    struct pool pool = {0};
    struct buffer text = {.pool = &pool, .error = error};
    double start = system_seconds();
    if (site->state.is_changed)
        state_format(&site->state, &text);
    bool committed = !site->state.is_changed ||
                     (!text.failed && site_write(site, STATE_NAME, buffer_bytes(&text), error));
    pool_free(&pool);
    site->state.is_changed = false;
    site->next_commit = start + (system_seconds() - start) * COMMIT_SPACING;
    return committed && publish_staged(site, false, error);
}

bool site_commit_if_due(struct site *site, struct error *error) {
    return system_seconds() < site->next_commit || site_commit(site, error);
}

/* Its indexes would be replaced, and nothing tells what its names were published as. */
static bool check_is_empty(struct site *site, struct error *error) {
    string_list paths = {0};
    if (file_info(site->root).kind == FILE_DIRECTORY &&
        !directory_list(&site->state.pool, site->root, &paths, error))
        return false;
    FOR_EACH (path, &paths) {
        if (path_name(*path)[0] != '.' && strcmp(path_name(*path), "lost+found") != 0)
            return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                             "give -o a new or empty directory; if it is a mirror, restore that "
                             "file from a backup",
                             "%s is not empty, and has no " STATE_NAME, site->root);
    }
    return true;
}

bool site_open(struct site *site, struct error *error) {
    enum file_kind kind = file_info(site->root).kind;
    if (kind != FILE_MISSING && kind != FILE_DIRECTORY)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "choose another -o", "%s is not a directory",
                         site->root);
    const char *path = path_join(&site->state.pool, site->root, STATE_NAME, error);
    if (!path || (!site->is_read_only && !directory_create(site->root, error)))
        return false;
    if ((site->is_locked = !site->is_read_only))
        site->lock = directory_lock(site->root);
    if ((site->state.is_changed = file_info(path).kind == FILE_MISSING))
        return check_is_empty(site, error) && site_commit(site, error);
    struct mapping file;
    if (!file_map(path, &file, error))
        return false;
    bool is_read = state_parse(&site->state, file.bytes, error) || FAIL_IN(error, "%s", path);
    file_unmap(&file);
    return is_read && (site->is_read_only || publish_staged(site, true, error));
}

void site_close(struct site *site) {
    FOR_EACH (folder, &site->state.folders)
        blob_release(&(*folder)->repodata);
    if (site->is_locked)
        directory_unlock(site->lock);
    pool_free(&site->state.pool);
}

/* A hard link to the source's file has changed with it, and is then worth nothing. */
static bool withdraw_altered(struct site *site, const struct mirrored *package, const char *path,
                             struct file_info info, struct error *error) {
    struct error fault;
    if (file_is_same(info, package->source_info))
        return site->is_read_only || file_delete(path, error);
    (void)FAIL_WITH(&fault, FATBIN_ERROR_DAMAGED, "put the published file back, or remove this one",
                    "it no longer has the bytes that were published, so the index leaves it out");
    return site_add_failure(site, path, &fault, error);
}

/* Mirrors once had hard links to the source, through which a published file could change. */
static bool part_from_source(struct site *site, const char *path, struct file_info *info,
                             struct error *error) {
    struct error fault;
    if (!output_copy(&(struct output){path, *info, path}, site->tree, &fault))
        return site_add_failure(site, path, &fault, error);
    site->was_written = true;
    *info = file_info(path);
    return true;
}

static bool survey_file(struct pool *pool, struct site *site, struct mirrored *package,
                        struct revision *file, struct error *error) {
    const char *path = site_path(pool, site, package->folder, file->name, error);
    const char *metadata = path ? pool_format(pool, error, "%s" METADATA_ENDING, path) : NULL;
    if (!metadata)
        return false;
    struct file_info info = file_info(path);
    file->has_metadata = !package->folder->is_conda && file_info(metadata).kind == FILE_REGULAR;
    bool is_shared = !site->is_read_only && file_is_same(info, package->source_info);
    if ((file->is_present = !is_shared && stamp_fits(file->stamp, info)))
        return true;
    if (info.kind != FILE_MISSING && (!monitor_continue(site->tree->monitor, error) ||
                                      !has_hash(path, file->sha256, &file->is_present, error)))
        return false;
    if (is_shared && file->is_present && !part_from_source(site, path, &info, error))
        return false;
    if (file->is_present || file->stamp.size) {
        file->stamp = file->is_present ? stamp_of(info) : (struct stamp){0};
        package->results = file->is_present ? package->results : NO_VALUE;
        site->state.is_changed = true;
    }
    return file->is_present || info.kind == FILE_MISSING ||
           withdraw_altered(site, package, path, info, error);
}

bool site_survey(struct site *site, struct mirrored *package, struct error *error) {
    struct pool pool = {0};
    bool surveyed = true;
    FOR_EACH (file, &package->revisions)
        surveyed = surveyed && survey_file(&pool, site, package, file, error);
    pool_free(&pool);
    return surveyed;
}

static const char *keep_hex(struct site *site, struct digest_text hex, struct error *error) {
    return pool_copy(&site->state.pool, bytes_of_text(hex.text), error);
}

static bool stage_metadata(struct pool *pool, struct site *site, struct mirrored *package,
                           struct bytes wheel, const char *path, struct error *error) {
    struct bytes metadata;
    const char *demand;
    struct output output = {.destination = pool_format(pool, error, "%s" METADATA_ENDING, path)};
    if (!output.destination || !wheel_read_metadata(pool, wheel, &metadata, &demand, error))
        return false;
    struct digest digest = digest_of(metadata);
    /* Clients would pass over a wheel whose demand is no version specifier. */
    demand = demand[0] && text_is_made_of(demand, " <>=!~,.*+_-") ? demand : NO_VALUE;
    const char *sha256 = keep_hex(site, digest_hex(&digest), error);
    demand = sha256 ? pool_copy(&site->state.pool, bytes_of_text(demand), error) : NULL;
    if (!demand)
        return false;
    package->metadata_sha256 = sha256;
    package->requires_python = demand;
    return output_write_bytes(&output, metadata, site->tree, error);
}

bool site_take_staged(struct site *site, struct mirrored *package, struct revision *revision,
                      struct error *error) {
    struct pool pool = {0};
    struct mapping file = {0};
    bool is_conda = package->folder->is_conda;
    const char *path = site_staged_path(&pool, site, package->folder, revision->name, error);
    bool taken = path && file_map(path, &file, error);
    if (taken) {
        struct digest digest = digest_of(file.bytes);
        const char *expected = revision->sha256;
        *revision =
            (struct revision){revision->name,
                              revision->number,
                              stamp_of(file.info),
                              keep_hex(site, digest_hex(&digest), error),
                              is_conda ? keep_hex(site, md5_hex_of(file.bytes), error) : NO_VALUE,
                              true,
                              !is_conda,
                              digest};
        taken =
            revision->sha256 && revision->md5 &&
            (!expected || strcmp(expected, revision->sha256) == 0 ||
             FAIL_WITH(error, FATBIN_ERROR_DAMAGED, "download it again, or index the source again",
                       "its SHA-256 is not the recorded %s", expected)) &&
            (is_conda || stage_metadata(&pool, site, package, file.bytes, path, error));
    }
    file_unmap(&file);
    pool_free(&pool);
    return taken;
}

bool site_stage_original(struct site *site, struct mirrored *package, const char *sha256,
                         struct revision *original, struct error *error) {
    struct pool pool = {0};
    struct revision staged = {.name = package->name, .sha256 = sha256};
    const char *path = site_staged_path(&pool, site, package->folder, package->name, error);
    bool sound = path &&
                 output_copy(&(struct output){package->source, package->source_info, path},
                             site->tree, error) &&
                 site_take_staged(site, package, &staged, error);
    if (sound)
        *original = staged;
    else if (path)
        file_remove(path);
    pool_free(&pool);
    return sound;
}
