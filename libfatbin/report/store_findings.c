#include "report/store_findings.h"

#include "deliver/store.h"
#include "formats/image/stores.h"
#include "report/finding.h"
#include "sidecar/activation.h"

#define STORE_AGAIN                                                                                \
    "Run add-arch with --sidecar again, which stores what is missing and drops the rest."

enum {
    STALE,
    DAMAGED,
    OUTDATED,
    UNUSED,
    KIND_COUNT,
};

static const struct fatbin_finding kinds[KIND_COUNT] = {
    [STALE] = {"stale-sidecar", false,
               .summary = "The sidecar store holds code for a file that has changed or gone since. "
                          "That code is not used.",
               .remedy = STORE_AGAIN},
    [DAMAGED] = {"damaged-sidecar", true, .summary = "An entry of the sidecar store is damaged.",
                 .remedy = STORE_AGAIN},
    [OUTDATED] = {"outdated-sidecar", true,
                  .summary = "The sidecar store's library is from an earlier fatpatch. It can give "
                             "one build of a file the code of another.",
                  .remedy = "Run add-arch again, which replaces that library."},
    [UNUSED] = {"unused-sidecar", true,
                .summary = "The sidecar store will not be loaded, so the driver still compiles "
                           "what it holds.",
                .remedy = "Run add-arch with --sidecar again."},
};

static void judge_entries(const struct input *input, const struct sidecar *store,
                          struct finding *findings) {
    FOR_EACH (file, &store->files) {
        if (file->is_damaged)
            finding_add_evidence(&findings[DAMAGED], "%s", file->path);
        else if (!file->users && file->entry &&
                 (store->is_in_image || store_entry_is_of_input(input, file)))
            finding_add_evidence(&findings[STALE], "%s", sidecar_path(file->entry));
    }
}

static void judge_image(const struct node *file_system, const struct sidecar *store,
                        struct finding *findings) {
    const char *name = file_system->name;
    judge_entries(file_system->input, store, findings);
    if (image_store_needs_renewal(file_system, store))
        finding_add_evidence(&findings[OUTDATED], "/%s in %s", store->path, name);
    if (store->files.count && !image_store_is_loaded(file_system, store))
        finding_add_evidence(&findings[UNUSED], "nothing in %s loads /%s", name, store->path);
}

static bool judge_on_disk(struct input *input, struct finding *findings, struct error *error) {
    const struct sidecar *store = input->sidecar;
    activation_list files = {0};
    bool has_library = false;
    judge_entries(input, store, findings);
    if (activation_needs_renewal(store))
        finding_add_evidence(&findings[OUTDATED], "%s", store->path);
    if (!store->files.count)
        return true;
    if (!activation_list_files(&input->pool, store, &files, error))
        return false;
    FOR_EACH (file, &files) {
        bool is_there = file_info(file->path).kind == FILE_REGULAR;
        has_library |= is_there && !file->is_for_python;
        if (!is_there && file->is_for_python)
            finding_add_evidence(&findings[UNUSED], "%s is missing", file->path);
    }
    if (!has_library)
        finding_add_evidence(&findings[UNUSED], "%s has no library", store->path);
    return true;
}

bool store_findings_add(struct input *input, struct session *session, struct error *error) {
    struct finding findings[KIND_COUNT];
    for (size_t i = 0; i < KIND_COUNT; i++) {
        findings[i] = finding_start(session, kinds[i].name, kinds[i].is_fault, error);
        findings[i].report = kinds[i];
    }
    FOR_EACH_NODE (node, &input->root) {
        FOR_EACH (store, &node->image.stores)
            judge_image(node, *store, findings);
    }
    if (input->sidecar && !judge_on_disk(input, findings, error))
        return false;
    for (size_t i = 0; i < KIND_COUNT; i++) {
        if (!finding_finish_if_evident(&findings[i], input))
            return false;
    }
    return true;
}
