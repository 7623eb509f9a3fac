#include "commands/gate/mirrors.h"

#include "base/path.h"
#include "commands/mirror/state.h"
#include "report/finding.h"
#include "report/grades.h"

struct choosing {
    struct mirrors *mirrors;
    struct input *directory;
    struct session *session;
    struct finding missing;
    struct table states; /* By the root of each mirror. */
    size_t passed_count;
};

/* Sets `is_present` of the one file that a client gets. */
static bool choose_revision(struct choosing *choosing, const char *home, struct mirrored *package,
                            struct error *error) {
    unsigned driver = choosing->session->tree.options.oldest_driver;
    bool is_chosen = package->listing != LISTING_OFFERED;
    for (size_t i = package->revisions.count; i--;) {
        struct revision *file = &package->revisions.items[i];
        if (file->is_deleted || !file->stamp.size)
            continue;
        char *path = path_join(&choosing->directory->pool, home, file->name, error);
        if (!path)
            return false;
        if (file_info(path).kind != FILE_REGULAR)
            finding_add_evidence(&choosing->missing, "%s/%s", package->folder->name, file->name);
        else if (!is_chosen && (!driver || driver >= driver_for_cuda(file->cuda_major)))
            is_chosen = file->is_present = true;
        pool_release(&choosing->directory->pool, path);
    }
    return true;
}

/* Sets NULL unless the directory is a mirror. */
static bool open_mirror(struct choosing *choosing, const char *root, struct state **state,
                        struct error *error) {
    struct pool *pool = &choosing->session->pool;
    if ((*state = table_get_text(&choosing->states, root)))
        return true;
    const char *path = path_join(&choosing->directory->pool, root, STATE_NAME, error);
    if (!path || file_info(path).kind != FILE_REGULAR)
        return path != NULL;
    if (!(*state = POOL_NEW(pool, struct state, 1, error)))
        return false;
    bool is_read = state_read(*state, path, error);
    pool_merge(pool, &(*state)->pool);
    return is_read &&
           table_put_text(&choosing->directory->pool, &choosing->states, root, *state, error);
}

/* Sets NULL unless the directory is a folder of a mirror. */
static bool find_folder(struct choosing *choosing, const char *home, struct folder **folder,
                        struct error *error) {
    struct pool *pool = &choosing->session->pool;
    struct mirrors *mirrors = choosing->mirrors;
    void *known = table_get_text(&mirrors->folders, home);
    *folder = known == mirrors ? NULL : known;
    if (known)
        return true;
    struct state *state;
    const char *root = path_parent(&choosing->directory->pool, home, error);
    if (!root || !open_mirror(choosing, root, &state, error))
        return false;
    for (size_t i = 0; state && i < state->folders.count; i++) {
        if (path_equal(state->folders.items[i]->name, path_name(home)))
            *folder = state->folders.items[i];
    }
    for (size_t i = 0; *folder && i < (*folder)->packages.count; i++) {
        if (!choose_revision(choosing, home, (*folder)->packages.items[i], error))
            return false;
    }
    return table_put_text(pool, &mirrors->folders, pool_copy(pool, bytes_of_text(home), error),
                          *folder ? (void *)*folder : mirrors, error);
}

/* A folder that has lost all its files would otherwise go unseen. */
static bool meet_own_folders(struct choosing *choosing, struct error *error) {
    const char *root = choosing->directory->root.location;
    struct state *state;
    struct folder *folder;
    if (!find_folder(choosing, root, &folder, error) || !open_mirror(choosing, root, &state, error))
        return false;
    for (size_t i = 0; state && i < state->folders.count; i++) {
        const char *home =
            path_join(&choosing->directory->pool, root, state->folders.items[i]->name, error);
        if (!home || !find_folder(choosing, home, &folder, error))
            return false;
    }
    return true;
}

static const struct revision *find_file(const struct folder *folder, const char *name) {
    const struct mirrored *package = table_get_text(&folder->given_names, name);
    package = package ? package : table_get_text(&folder->by_name, name);
    for (size_t i = 0; package && i < package->revisions.count; i++) {
        if (strcmp(package->revisions.items[i].name, name) == 0)
            return &package->revisions.items[i];
    }
    return NULL;
}

static bool choose(struct choosing *choosing, struct queued *queued, struct error *error) {
    struct session *session = choosing->session;
    struct folder *folder;
    const char *home = path_parent(&choosing->directory->pool, queued->real_path, error);
    if (!home || !find_folder(choosing, home, &folder, error))
        return false;
    const struct revision *file = folder ? find_file(folder, path_name(queued->real_path)) : NULL;
    if (file && file->is_present)
        return table_put_text(&session->pool, &choosing->mirrors->offered, queued->source.path,
                              queued, error);
    if (file || strstr(queued->real_path, "/" STAGING_FOLDER "/")) {
        queued->was_opened = true;
        session->opened_count++;
        choosing->passed_count++;
    }
    return true;
}

bool mirrors_choose(struct mirrors *mirrors, struct input *directory, struct error *error) {
    struct session *session = session_of(&directory->root);
    struct choosing choosing = {mirrors, directory, session,
                                .missing = finding_start(session, "lost-from-mirror", true, error)};
    if (!meet_own_folders(&choosing, error))
        return false;
    for (; mirrors->next < session->queue.count; mirrors->next++) {
        struct queued *queued = session->queue.items[mirrors->next];
        bool is_found = queued->source.parent && queued->real_path && !queued->is_directory;
        if (is_found && !queued->was_opened && !choose(&choosing, queued, error))
            return false;
    }
    if (choosing.passed_count &&
        !node_add_note(&directory->root,
                       pool_format(&directory->pool, error,
                                   "files of a mirror that no client would choose, and that were "
                                   "passed over: %zu",
                                   choosing.passed_count),
                       error))
        return false;
    choosing.missing.report.summary = "The mirror's indexes name these files, which are not there.";
    choosing.missing.report.remedy =
        "Put them back, or run 'fatpatch mirror' again, which makes up for them.";
    return finding_finish_if_evident(&choosing.missing, directory);
}

bool mirrors_offer(const struct mirrors *mirrors, const struct input *input) {
    return input->source.parent && table_get_text(&mirrors->offered, input->source.path);
}

bool mirrors_advise(struct input *input, struct error *error) {
    if (!input->steps.count || !format_is_package(input->root.format))
        return true;
    const char *folder = path_parent(&input->pool, input->root.location, error);
    const char *state = folder ? path_join(&input->pool, folder, "../" STATE_NAME, error) : NULL;
    if (!state || file_info(state).kind != FILE_REGULAR)
        return state != NULL;
    input->steps.count = 0;
    return node_add_note(&input->root, NOTE_IN_MIRROR, error);
}
