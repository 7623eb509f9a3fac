#include "commands/mirror/source.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/text.h"
#include "formats/packages.h"
#include "sidecar/sidecar.h"

#include <stdio.h>

/* A file name of any system is shorter. */
enum {
    NAME_LIMIT = 1024
};

struct directory {
    const char *path;
    unsigned depth;
};

struct scan {
    struct mirror_directory *output;
    struct pool *pool;
    struct left_out *left_out;
    VECTOR(struct directory) directories;
    struct table met; /* Links may lead in a circle. */
};

static bool has_valid_name(const char *name, bool is_conda) {
    char text[NAME_LIMIT];
    snprintf(text, sizeof text, "%s", name);
    struct wheel_name wheel;
    return state_takes_name(name) &&
           (is_conda
                ? conda_split_name(text, &(struct conda_name){0})
                : wheel_split_name(text, &wheel) && (is_letter(name[0]) || is_digit(name[0])) &&
                      text_is_made_of(wheel.distribution, "_.") && wheel.version[0]);
}

/* Tools that keep one tree for several indexes repeat a file. */
static bool check_twin(const struct mirrored *package, const char *path, struct file_info info,
                       struct error *error) {
    struct digest digests[2];
    return file_is_same(info, package->source_info) ||
           (file_digest(path, &digests[0], error) &&
            file_digest(package->source, &digests[1], error) &&
            (digest_is(digests[0], digest_bytes(&digests[1])) ||
             FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                       "remove one of them, or pass it over with --exclude",
                       "%s has the same name, and other bytes", package->source)));
}

static bool add_package(struct scan *scan, struct folder *folder, const char *path,
                        struct error *error) {
    struct file_info info = file_info(path);
    if (info.kind != FILE_REGULAR)
        return FAIL_WITH(error, FATBIN_ERROR_DAMAGED, "download it again",
                         "it is no regular file, or a link that leads nowhere");
    if (!has_valid_name(path_name(path), folder->is_conda))
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                         "give it the name that it was built with, or pass it over with --exclude",
                         "installers take no package of this name");
    struct mirrored *package = state_package(&scan->output->state, folder, path_name(path), error);
    if (!package || package->source)
        return package && check_twin(package, path, info, error);
    package->source = path;
    package->is_in_source = true;
    package->source_info = info;
    return true;
}

static bool add_directory(struct scan *scan, struct directory directory, struct file_info info,
                          struct error *error) {
    const uint64_t identity[] = {info.device, info.inode};
    if (table_get(&scan->met, bytes_of(identity, sizeof identity)))
        return true;
    const char *key = pool_copy(scan->pool, bytes_of(identity, sizeof identity), error);
    return key && table_put(scan->pool, &scan->met, bytes_of(key, sizeof identity), scan, error) &&
           (!directory.path || VECTOR_PUSH(scan->pool, error, &scan->directories, directory));
}

static bool is_index(const char *name) {
    return strstr(name, ".json") || strstr(name, ".msgpack") || text_ends_with(name, ".html") ||
           text_ends_with(name, METADATA_ENDING);
}

/* A file that cannot be taken has still not left the source. */
static void mark_as_met(const struct state *state, const char *folder_name, const char *name) {
    FOR_EACH (folder, &state->folders) {
        struct mirrored *package = table_get_text(&(*folder)->by_name, name);
        if (package && (!folder_name || strcmp((*folder)->name, folder_name) == 0))
            package->is_in_source = true;
    }
}

/* `channel_folder` is NULL unless the entry lies beside a repodata file. */
static bool add_entry(struct scan *scan, const char *path, unsigned depth,
                      struct folder *channel_folder, struct error *error) {
    const char *name = path_name(path);
    bool is_conda = text_ends_with(name, ".conda") || text_ends_with(name, ".tar.bz2");
    if (name[0] == '.' || strcmp(name, SIDECAR_DIRECTORY) == 0)
        return true;
    mark_as_met(&scan->output->state, is_conda && channel_folder ? channel_folder->name : NULL,
                name);
    if (is_conda && !channel_folder)
        return VECTOR_PUSH(scan->pool, error, &scan->left_out->unlisted, path);
    if (is_conda || text_ends_with(name, ".whl")) {
        struct folder *folder =
            is_conda ? channel_folder : state_folder(&scan->output->state, WHEEL_FOLDER, error);
        struct error fault;
        return folder && (add_package(scan, folder, path, &fault) ||
                          mirror_add_failure(scan->output, path, &fault, error));
    }
    struct file_info info = file_info(path);
    if (info.kind == FILE_MISSING)
        scan->left_out->unseen = path;
    return info.kind == FILE_DIRECTORY
               ? add_directory(scan, (struct directory){path, depth + 1}, info, error)
               : is_index(name) || VECTOR_PUSH(scan->pool, error, &scan->left_out->others, path);
}

/* The first that is there. */
static const char *find_repodata(const string_list *paths) {
    static const char *const names[] = {"repodata.json", "repodata.json.zst", "repodata.json.bz2"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        FOR_EACH (path, paths) {
            if (strcmp(path_name(*path), names[i]) == 0)
                return *path;
        }
    }
    return NULL;
}

static bool scan_directory(struct scan *scan, struct directory directory, struct error *error) {
    string_list paths = {0};
    struct error fault;
    if (!directory_list(scan->pool, directory.path, &paths, directory.depth ? &fault : error)) {
        scan->left_out->unseen = directory.path;
        return directory.depth && mirror_add_failure(scan->output, directory.path, &fault, error);
    }
    const char *name = path_name(directory.path);
    const char *repodata = directory.depth <= 1 ? find_repodata(&paths) : NULL;
    struct folder *folder = NULL;
    if (repodata && !directory.depth)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "give the channel, which is the directory above it",
                         "%s is one platform's part of a conda channel", directory.path);
    if (repodata && state_takes_name(name) && !path_equal(name, WHEEL_FOLDER) &&
        !path_equal(name, "simple")) {
        if (!(folder = state_folder(&scan->output->state, name, error)))
            return false;
        folder->repodata_path = repodata;
    }
    FOR_EACH (path, &paths) {
        if (!add_entry(scan, *path, directory.depth, folder, error))
            return false;
    }
    return monitor_continue(scan->output->tree->monitor, error);
}

bool source_scan(struct mirror_directory *output, const char *source, struct left_out *left_out,
                 struct error *error) {
    struct scan scan = {output, &output->state.pool, .left_out = left_out};
    /* The mirror may lie in its source. */
    bool scanned = add_directory(&scan, (struct directory){0}, file_info(output->root), error) &&
                   add_directory(&scan, (struct directory){source, 0}, file_info(source), error);
    for (size_t i = 0; scanned && i < scan.directories.count; i++)
        scanned = scan_directory(&scan, scan.directories.items[i], error);
    return scanned;
}
