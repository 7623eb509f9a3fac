#include "commands/mirror/indexes.h"

#include "base/path.h"
#include "commands/mirror/naming.h"
#include "commands/mirror/repodata.h"
#include "commands/mirror/simple.h"

/* Holds a hash of all that the indexes were made from, and of their own sizes and times. While that
 * is the same, none need be read. */
#define SEAL_NAME STATE_FOLDER "/indexed"

static int compare_packages(const void *a, const void *b) {
    const struct mirrored *first = *(struct mirrored *const *)a;
    const struct mirrored *second = *(struct mirrored *const *)b;
    int order = strcmp(first->project, second->project);
    return order ? order : strcmp(first->name, second->name);
}

/* A platform's packages need those of noarch, so that index must not be the later one. */
static int compare_folders(const void *a, const void *b) {
    const char *first = (*(struct folder *const *)a)->name;
    const char *second = (*(struct folder *const *)b)->name;
    int order = (strcmp(second, "noarch") == 0) - (strcmp(first, "noarch") == 0);
    return order ? order : strcmp(first, second);
}

/* Drops the packages that were not taken in. Clients know a channel by its noarch. */
static bool arrange(struct state *state, struct error *error) {
    bool has_channel = false;
    FOR_EACH (folder, &state->folders) {
        size_t count = 0;
        FOR_EACH (each, &(*folder)->packages) {
            struct mirrored *package = *each;
            if (!package->revisions.count)
                continue;
            if (!(package->project = naming_project(&state->pool, package, error)))
                return false;
            (*folder)->packages.items[count++] = package;
        }
        (*folder)->packages.count = count;
        VECTOR_SORT(&(*folder)->packages, compare_packages);
        has_channel |= (*folder)->is_conda;
    }
    if (has_channel && !state_folder(state, "noarch", error))
        return false;
    VECTOR_SORT(&state->folders, compare_folders);
    return true;
}

/* Without the source's records, those that were published are the best there are. */
static bool can_be_indexed(const struct folder *folder) {
    return !folder->is_conda || folder->repodata || !folder->packages.count;
}

static bool hash_folder(struct hasher *hasher, const struct mirror_directory *output,
                        const struct folder *folder, struct error *error) {
    FOR_EACH (package, &folder->packages) {
        hasher_add_field(hasher, (*package)->record);
        FOR_EACH (file, &(*package)->revisions) {
            const bool facts[] = {file->is_present, file->has_metadata};
            hasher_add_field(hasher, bytes_of_text(file->name));
            hasher_add(hasher, bytes_of(facts, sizeof facts));
        }
    }
    struct pool pool = {0};
    string_list names = {0};
    bool hashed =
        (folder->is_conda ? repodata_list_files : simple_list_files)(&pool, folder, &names, error);
    FOR_EACH (name, &names) {
        const char *path = hashed ? path_join(&pool, output->root, *name, error) : NULL;
        struct stamp stamp =
            (hashed = path != NULL) ? stamp_of(file_info(path)) : (struct stamp){0};
        hasher_add(hasher, bytes_of(&stamp, sizeof stamp));
    }
    pool_free(&pool);
    return hashed;
}

static bool make_seal(const struct mirror_directory *output, struct digest_text *seal,
                      struct error *error) {
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, bytes_of_text(FATBIN_VERSION));
    FOR_EACH (folder, &output->state.folders) {
        if (!hash_folder(&hasher, output, *folder, error))
            return false;
    }
    struct digest digest = hasher_finish(&hasher);
    *seal = digest_hex(&digest);
    return true;
}

bool indexes_update(struct mirror_directory *output, struct error *error) {
    struct digest_text seal;
    uint8_t old[sizeof seal.text];
    size_t size = sizeof old;
    const char *path = path_join(&output->state.pool, output->root, SEAL_NAME, error);
    if (!path || !arrange(&output->state, error) || !make_seal(output, &seal, error))
        return false;
    if (file_read_start(path, old, &size) &&
        bytes_equal(bytes_of(old, size), bytes_of_text(seal.text)))
        return true;
    bool is_whole = true;
    FOR_EACH (each, &output->state.folders) {
        const struct folder *folder = *each;
        if (!can_be_indexed(folder) ||
            (folder->is_conda ? repodata_write : simple_write)(output, folder, error))
            continue;
        is_whole = false;
        if (!folder->repodata_path || !error_is_the_inputs(error) ||
            !mirror_add_failure(output, folder->repodata_path, error, error))
            return false;
    }
    return !is_whole || (make_seal(output, &seal, error) &&
                         mirror_write(output, SEAL_NAME, bytes_of_text(seal.text), error));
}
