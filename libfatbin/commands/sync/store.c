#include "commands/sync/store.h"

#include "commands/loop.h"
#include "deliver/garbage.h"
#include "deliver/manifest.h"
#include "deliver/store.h"
#include "report/finding.h"
#include "report/store_contents.h"
#include "report/store_findings.h"
#include "sidecar/disk.h"

static bool writes(const struct session *session) {
    return session->purpose.aim == AIM_ADD && session_writes_for_real(session);
}

bool sync_add_step(struct input *input, const char *purpose, struct error *error) {
    const char *given = input->source.parent ? input->source.parent : input->source.path;
    const char *path = pool_format(&input->pool, error, "%s%s", given[0] == '-' ? "./" : "", given);
    return path && input_add_step(input, purpose,
                                  (const char *const[]){"fatpatch", "sync", path, NULL}, error);
}

static bool add_root(struct input *input, const struct sidecar *store,
                     const struct manifest *manifest, struct error *error) {
    struct session *session = session_of(&input->root);
    struct store_root *root = POOL_NEW(&input->pool, struct store_root, 1, error);
    const char *path =
        pool_copy(&session->pool, bytes_of_text(manifest_root_path(store, manifest)), error);
    struct input *added = root && path ? loop_add_input(session, path, error) : NULL;
    if (!added)
        return false;
    *root = (struct store_root){manifest->requests,
                                strcmp(manifest->root, OWN_ROOT) == 0 ? NULL : store->path};
    added->source.parent = input->source.path;
    added->state = root;
    return true;
}

static bool pass_over(struct input *input, const struct sidecar *store,
                      const struct manifest *manifest, struct error *error) {
    struct node root = {input, &input->root, .name = manifest_root_path(store, manifest)};
    struct error why;
    const char *remedy =
        pool_format(&input->pool, error,
                    "its code is kept; if it is gone for good, remove %s and sync", manifest->name);
    if (!remedy)
        return false;
    (void)FAIL_WITH(&why, FATBIN_ERROR_SYSTEM, remedy,
                    "its file system is not mounted here, or may not be read");
    return node_add_unexamined(&root, &why, error);
}

static bool forget(struct input *input, struct sidecar *store, const struct manifest *manifest,
                   struct error *error) {
    bool is_real = writes(session_of(&input->root));
    const char *note = pool_format(&input->pool, error, "%s is gone, and %s dropped",
                                   manifest->root, is_real ? "was" : "would be");
    return node_add_note(&input->root, note, error) &&
           (!is_real || manifest_remove(store, manifest, error));
}

static bool take_roots(struct input *input, struct sidecar *store, struct error *error) {
    const struct session *session = session_of(&input->root);
    struct finding gone = finding_start(session, "root-gone", true, error);
    manifest_list manifests = {0};
    gone.report.summary = "The store keeps code for a root that has been removed or moved.";
    gone.report.remedy = "If it was moved, run add-arch on it in its new place first.";
    if (!manifest_read_all(&input->pool, store, &manifests, error))
        return false;
    FOR_EACH (manifest, &manifests) {
        enum root_state state;
        if (manifest->is_damaged)
            continue;
        if (!manifest_find_state(&input->pool, store, manifest, &state, error))
            return false;
        bool taken = true;
        if (state == ROOT_PRESENT)
            taken = add_root(input, store, manifest, error);
        else if (state == ROOT_OUT_OF_REACH)
            taken = pass_over(input, store, manifest, error);
        else if (session->purpose.aim == AIM_ADD)
            taken = forget(input, store, manifest, error);
        else
            finding_add_evidence(&gone, "%s", manifest->root);
        if (!taken)
            return false;
    }
    return (!gone.evidence.count || sync_add_step(input, "to free that code", error)) &&
           finding_finish_if_evident(&gone, input);
}

bool sync_open_store(struct input *input, struct error *error) {
    struct session *session = session_of(&input->root);
    struct sidecar *store;
    if (!store_open_input(input, session, &store, error))
        return false;
    input->is_store = store != NULL;
    if (!store || !writes(session))
        return !store || take_roots(input, store, error);
    if (!disk_lock(store, error))
        return false;
    bool opened = store_renew(input, store, error) && take_roots(input, store, error);
    disk_unlock(store);
    return opened;
}

static bool free_garbage(struct input *input, struct sidecar *store, struct error *error) {
    struct freed freed;
    if (!disk_lock(store, error))
        return false;
    bool collected = garbage_collect(store, &freed, error);
    disk_unlock(store);
    if (!collected || !freed.pack_count)
        return collected;
    const char *note = pool_format(&input->pool, error, "%zu %s that no root needs %s freed",
                                   freed.pack_count, freed.pack_count == 1 ? "pack" : "packs",
                                   freed.pack_count == 1 ? "was" : "were");
    return node_add_note(&input->root, note, error);
}

bool sync_close_store(struct input *input, struct session *session, struct error *error) {
    struct sidecar *store = NULL;
    if (input->is_store && !store_open_input(input, session, &store, error))
        return false;
    if (!store)
        return true;
    if (writes(session) && !free_garbage(input, store, error))
        return false;
    return store_contents_list(input, session, error) && store_findings_add(input, session, error);
}
