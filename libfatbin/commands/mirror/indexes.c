#include "commands/mirror/indexes.h"

#include "commands/mirror/naming.h"
#include "commands/mirror/repodata.h"
#include "commands/mirror/simple.h"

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
            if (!naming_describe(&state->pool, package, error))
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
bool indexes_can_be_made(const struct folder *folder) {
    bool needs_records = false;
    FOR_EACH (package, &folder->packages)
        needs_records |= (*package)->revisions.count && (*package)->listing == LISTING_OFFERED;
    return !folder->is_conda || folder->repodata || !needs_records;
}

/* A record's pins depend on the packages of other folders, so all repodata is one index. */
static bool describe_channel(struct state *state, struct sealed *index, struct error *error) {
    FOR_EACH (folder, &state->folders) {
        if (!(*folder)->is_conda)
            continue;
        hasher_add_field(&index->sources, (*folder)->relations);
        FOR_EACH (package, &(*folder)->packages)
            seal_add_package(index, *package);
        if (!repodata_list_files(&state->pool, *folder, &index->files, error))
            return false;
    }
    return true;
}

static bool update_channel(struct mirror_directory *output, struct seal *seal,
                           struct error *error) {
    struct sealed index = seal_start();
    bool is_current;
    if (!describe_channel(&output->state, &index, error) ||
        !seal_keep(seal, &index, &is_current, error))
        return false;
    bool is_whole = true;
    FOR_EACH (each, &output->state.folders) {
        struct folder *folder = *each;
        if (!folder->is_conda || !indexes_can_be_made(folder))
            continue;
        folder->is_indexed = is_current || repodata_write(output, folder, error);
        if (folder->is_indexed)
            continue;
        is_whole = false;
        if (!folder->repodata_path || !error_is_the_inputs(error) ||
            !mirror_add_failure(output, folder->repodata_path, error, error))
            return false;
    }
    return is_current || !is_whole || seal_add(seal, &index, error);
}

bool indexes_update(struct mirror_directory *output, struct error *error) {
    struct seal seal;
    if (!arrange(&output->state, error) || !seal_open(&seal, output, error) ||
        !update_channel(output, &seal, error))
        return false;
    FOR_EACH (folder, &output->state.folders) {
        if ((*folder)->is_conda)
            continue;
        if (!simple_update(&seal, *folder, error))
            return false;
        (*folder)->is_indexed = true;
    }
    return seal_write(&seal, error);
}
