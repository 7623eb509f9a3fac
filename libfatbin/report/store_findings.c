#include "report/store_findings.h"

#include "base/path.h"
#include "compile/demand.h"
#include "deliver/root_provenance.h"
#include "deliver/roots.h"
#include "deliver/store.h"
#include "fatbin/faults.h"
#include "formats/image/stores.h"
#include "report/finding.h"
#include "sidecar/activation.h"
#include "sidecar/entries.h"

#define STORE_AGAIN                                                                                \
    "Run add-arch with --sidecar again, or sync the store, which stores what is missing and "      \
    "drops the rest."

enum {
    STALE,
    DAMAGED,
    LOST_ROOT,
    OUTDATED,
    UNUSED,
    FAULTY,
    KIND_COUNT,
};

static const struct fatbin_finding kinds[KIND_COUNT] = {
    [STALE] = {"stale-sidecar", false,
               .summary = "The sidecar store holds code for a file that has changed or gone since. "
                          "That code is not used.",
               .remedy = STORE_AGAIN},
    [DAMAGED] = {"damaged-sidecar", true,
                 .summary = "A file of the sidecar store is damaged or missing, and is not used.",
                 .remedy = STORE_AGAIN},
    [LOST_ROOT] = {"damaged-manifest", true,
                   .summary = "A root's manifest is damaged or may not be read, so the store frees "
                              "nothing.",
                   .remedy = "Run add-arch on that root again, with all its GPUs. If it is gone, "
                             "remove the manifest."},
    [OUTDATED] = {"outdated-sidecar", true,
                  .summary = "The sidecar store's library is from an earlier fatpatch. It can give "
                             "one build of a file the code of another.",
                  .remedy = "Run add-arch again, or sync the store, which replaces that library."},
    [UNUSED] = {"unused-sidecar", true,
                .summary = "The sidecar store will not be loaded, so the driver still compiles "
                           "what it holds.",
                .remedy = "Run add-arch with --sidecar again."},
    [FAULTY] = {"faulty-ptxas", true,
                .summary =
                    "fatpatch added code from a release of ptxas that can give wrong results.",
                .remedy = "Sync the store, which replaces that code."},
};

struct judging {
    struct input *input;
    struct pool pool;
    struct error *error;
    bool reads_all;
    struct table damaged;
    struct finding findings[KIND_COUNT];
};

/* Many files may need one pack. */
static bool add_damaged(struct judging *judging, const char *path) {
    if (table_get_text(&judging->damaged, path))
        return true;
    const char *kept = pool_copy(&judging->pool, bytes_of_text(path), judging->error);
    if (!kept)
        return false;
    finding_add_evidence(&judging->findings[DAMAGED], "%s", kept);
    return table_put_text(&judging->pool, &judging->damaged, kept, judging, judging->error);
}

static bool add_all_damaged(struct judging *judging, const string_list *paths) {
    FOR_EACH (path, paths) {
        if (!add_damaged(judging, *path))
            return false;
    }
    return true;
}

static bool has_code(const struct matches *matches, const struct sidecar *store) {
    FOR_EACH (match, &matches->modules) {
        if (matches->sidecar == store && match->cubins.count)
            return true;
    }
    return false;
}

/* To those who ask what a program gets today, a hook matters only if it would serve something. */
static bool needs_hook(const struct input *input, const struct sidecar *store) {
    enum aim aim = session_of(&input->root)->policy.aim;
    bool needs = aim != AIM_CHECK && aim != AIM_DIAGNOSE;
    FOR_EACH (node, &input->binaries) {
        const struct task *task = gpu_file_of(*node)->task;
        needs |= has_code(&task->matches, store) || has_code(&task->other_matches, store);
    }
    return needs;
}

static bool judge_library(struct judging *judging, const struct sidecar *store) {
    struct finding *findings = judging->findings;
    activation_list files = {0};
    bool has_library = false;
    if (store->needs_renewal)
        finding_add_evidence(&findings[OUTDATED], "%s", store->path);
    if (!store->is_used)
        return true;
    if (!activation_list_files(&judging->pool, store, &files, judging->error))
        return false;
    /* The library of version 1 had fewer files for Python. */
    bool wants_hook =
        (store->lacks_hook || !store->entries.count) && needs_hook(judging->input, store);
    FOR_EACH (file, &files) {
        bool is_there = file_info(file->path).kind == FILE_REGULAR;
        has_library |= is_there && !file->is_for_python;
        if (!is_there && file->is_for_python && wants_hook)
            finding_add_evidence(&findings[UNUSED], "%s is missing", file->path);
    }
    if (!has_library)
        finding_add_evidence(&findings[UNUSED], "%s has no library", store->path);
    return true;
}

static bool judge_entries(struct judging *judging, const struct sidecar *store) {
    FOR_EACH (entry, &store->entries) {
        if ((*entry)->is_damaged && !add_damaged(judging, (*entry)->path))
            return false;
    }
    return true;
}

static bool verify_provenance(struct judging *judging, const struct sidecar *store,
                              const struct manifest *manifest) {
    const char *untrue;
    return root_provenance_find_untrue(&judging->pool, store, manifest, &untrue, judging->error) &&
           (!untrue || add_damaged(judging, untrue));
}

static bool judge_root(struct judging *judging, struct sidecar *store) {
    struct root root = {judging->input, store, .is_due = false};
    bool compared = root_compare(&root, false, judging->error) &&
                    (!judging->reads_all || verify_provenance(judging, store, &root.old));
    FOR_EACH (path, &root.stale)
        finding_add_evidence(&judging->findings[STALE], "%s", *path);
    if (root.old.is_damaged && !root.old.is_private)
        finding_add_evidence(&judging->findings[LOST_ROOT], "%s", root.old.name);
    pool_free(&root.pool);
    return compared && judge_entries(judging, store);
}

static bool judge_image(struct judging *judging, const struct node *file_system,
                        struct sidecar *store) {
    const char *name = file_system->name;
    if (image_store_needs_renewal(store))
        finding_add_evidence(&judging->findings[OUTDATED], "/%s in %s", store->path, name);
    if (store->is_used && !image_store_is_loaded(store))
        finding_add_evidence(&judging->findings[UNUSED], "nothing in %s loads /%s", name,
                             store->path);
    return judge_root(judging, store);
}

static bool judge_stores_of_input(struct judging *judging) {
    struct input *input = judging->input;
    FOR_EACH_NODE (node, &input->root) {
        FOR_EACH (store, &node->image.stores) {
            if (!judge_image(judging, node, *store))
                return false;
        }
    }
    FOR_EACH (node, &input->binaries) {
        const struct task *task = gpu_file_of(*node)->task;
        if (!add_all_damaged(judging, &task->matches.damaged) ||
            !add_all_damaged(judging, &task->other_matches.damaged))
            return false;
    }
    if (input->other_sidecar && !judge_library(judging, input->other_sidecar))
        return false;
    return !input->sidecar ||
           (judge_root(judging, input->sidecar) && judge_library(judging, input->sidecar));
}

static bool add_unreadable(struct judging *judging, const char *path) {
    struct input *input = judging->input;
    struct node node = {input, &input->root,
                        .name = pool_copy(&input->pool, bytes_of_text(path), judging->error)};
    struct error why;
    (void)FAIL_WITH(&why, FATBIN_ERROR_SYSTEM, "ask its owner to run this on the store",
                    "it may not be read");
    return node.name && node_add_unexamined(&node, &why, judging->error);
}

static bool verify_key(struct judging *judging, const struct sidecar *store, const char *text) {
    struct sidecar_hash key;
    struct packs packs;
    sidecar_read_key(text, &key);
    bool verified = packs_open(store, key, 0, &packs, judging->error) &&
                    add_all_damaged(judging, &packs.damaged);
    bool has_any = packs.sound.count || packs.damaged.count;
    packs_close(&packs);
    if (!verified || has_any)
        return verified;
    string_list paths = {0};
    const char *directory = packs_directory(&judging->pool, store, key, judging->error);
    if (!directory || !store->files->list(store, &judging->pool, directory, &paths, judging->error))
        return false;
    if (!paths.count)
        return add_damaged(judging, directory);
    return add_unreadable(judging, paths.items[0]);
}

static bool verify_shape(struct judging *judging, const struct sidecar *store, const char *shape) {
    struct blob *content;
    const char *path = pool_format(&judging->pool, judging->error, "%s/" SIDECAR_LAYOUTS "/%s",
                                   store->path, shape);
    if (!path || !store->files->read(store, path, &content, judging->error))
        return false;
    bool is_sound =
        content ? sidecar_shape_check(content->bytes.data, content->bytes.size, path_name(path)) > 0
                : store->entries.count > 0;
    blob_release(&content);
    return is_sound || add_damaged(judging, path);
}

typedef bool (*verifier)(struct judging *judging, const struct sidecar *store, const char *name);

static bool verify_once(struct judging *judging, const struct sidecar *store,
                        const string_list *names, verifier verify, struct table *seen) {
    FOR_EACH (name, names) {
        if (table_get_text(seen, *name))
            continue;
        if (!table_put_text(&judging->pool, seen, *name, judging, judging->error) ||
            !verify(judging, store, *name))
            return false;
    }
    return true;
}

/* The manifest does not have the PTX's version, so this takes the latest that the driver reads. */
static bool is_distrusted(const struct manifest *manifest, struct sidecar_cubin cubin) {
    struct demand demand = {.target = cubin_arch(cubin)};
    FOR_EACH (request, &manifest->requests.list) {
        FOR_EACH (gpu, &request->gpus) {
            if (arch_sass_runs_on(demand.target, gpu->number))
                demand.driver = request->options.oldest_driver;
        }
    }
    demand.ptx_version = demand.driver ? release_of_driver(demand.driver).ptx_version : 0;
    return !demand_trusts(demand, cubin_ptxas(cubin)) && demand_wheel(demand);
}

static bool verify_root(struct judging *judging, const struct sidecar *store,
                        const struct manifest *manifest, struct table *seen) {
    FOR_EACH (file, &manifest->files) {
        if (!verify_once(judging, store, &file->keys, verify_key, seen) ||
            !verify_once(judging, store, &file->shapes, verify_shape, seen))
            return false;
        FOR_EACH (cubin, &file->cubins) {
            if (is_distrusted(manifest, *cubin))
                finding_add_evidence(
                    &judging->findings[FAULTY], "%s in %s: for %s by ptxas %u.%u.%u, which %s",
                    file->path, manifest_root_path(store, manifest),
                    arch_name(cubin_arch(*cubin)).text, cubin->ptxas_major, cubin->ptxas_minor,
                    cubin->ptxas_patch, ptxas_fault(cubin_ptxas(*cubin), cubin_arch(*cubin)));
        }
    }
    return verify_provenance(judging, store, manifest);
}

static bool judge_store(struct judging *judging) {
    struct input *input = judging->input;
    struct sidecar *store;
    manifest_list manifests = {0};
    struct table seen = {0};
    if (!store_open_input(input, session_of(&input->root), &store, judging->error))
        return false;
    if (!store)
        return true;
    if (!manifest_read_all(&judging->pool, store, &manifests, judging->error))
        return false;
    FOR_EACH (manifest, &manifests) {
        if (manifest->is_private && !add_unreadable(judging, manifest->name))
            return false;
        if (manifest->is_damaged && !manifest->is_private)
            finding_add_evidence(&judging->findings[LOST_ROOT], "%s", manifest->name);
        if (judging->reads_all && !verify_root(judging, store, manifest, &seen))
            return false;
    }
    return judge_entries(judging, store) && judge_library(judging, store);
}

static bool judge(struct input *input, struct session *session, bool reads_all,
                  struct error *error) {
    struct judging judging = {input, .error = error, .reads_all = reads_all};
    for (size_t i = 0; i < KIND_COUNT; i++) {
        judging.findings[i] = finding_start(session, kinds[i].name, kinds[i].is_fault, error);
        judging.findings[i].report = kinds[i];
    }
    bool judged = input->is_store ? judge_store(&judging) : judge_stores_of_input(&judging);
    pool_free(&judging.pool);
    for (size_t i = 0; judged && i < KIND_COUNT; i++)
        judged = finding_finish_if_evident(&judging.findings[i], input);
    return judged;
}

bool store_findings_add(struct input *input, struct session *session, struct error *error) {
    return judge(input, session, false, error);
}

bool store_findings_verify(struct input *input, struct session *session, struct error *error) {
    return judge(input, session, true, error);
}
