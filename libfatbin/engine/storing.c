#include "engine/storing.h"

#include "base/path.h"
#include "base/stream.h"
#include "base/system.h"
#include "engine/finding.h"
#include "formats/image/stores.h"
#include "formats/records/installation.h"
#include "rewrite/judge.h"
#include "sidecar/activation.h"
#include "sidecar/modulefile.h"
#include "tree/publish.h"

bool storing_find_root(struct input *input, const char **root, struct error *error) {
    const char *location = input->root.location;
    *root = file_info(location).kind == FILE_DIRECTORY ? location : NULL;
    for (const char *path = location, *last = ""; strcmp(path, last) != 0;) {
        const char *store = path_join(&input->pool, last = path, SIDECAR_DIRECTORY, error);
        if (store &&
            (file_info(store).kind == FILE_DIRECTORY || installation_is_environment(path))) {
            *root = path;
            return true;
        }
        if (!store || !(path = path_parent(&input->pool, path, error)))
            return false;
    }
    return true;
}

bool storing_open(struct input *input, struct run *run, struct error *error) {
    const char *given = run->tree.options.sidecar_dir;
    const char *root = NULL;
    if (!run->command->knows_sidecars || input->source.output_dir)
        return true;
    if (!given && !storing_find_root(input, &root, error))
        return false;
    const char *path = given  ? path_absolute(&input->pool, given, error)
                       : root ? path_join(&input->pool, root, SIDECAR_DIRECTORY, error)
                              : "";
    enum file_kind kind = path ? file_info(path).kind : FILE_MISSING;
    if (given && path && kind != FILE_DIRECTORY &&
        (kind != FILE_MISSING || !run_fills_sidecars(run)))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check --sidecar-dir", "%s is not a directory",
                         given);
    if (!path || !path[0] || (kind != FILE_DIRECTORY && !run_fills_sidecars(run)))
        return path != NULL;
    FOR_EACH (known, &run->sidecars) {
        if (path_equal((*known)->path, path))
            return (input->sidecar = *known) != NULL;
    }
    struct sidecar *sidecar = input->sidecar = POOL_NEW(&run->pool, struct sidecar, 1, error);
    if (sidecar)
        *sidecar = (struct sidecar){pool_copy(&run->pool, bytes_of_text(path), error),
                                    .is_of_root = !given};
    return sidecar && sidecar->path && VECTOR_PUSH(&run->pool, error, &run->sidecars, sidecar) &&
           sidecar_open(&run->pool, sidecar, error);
}

bool storing_refuse_output(struct error *error) {
    return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                     "leave -o out; or leave out --sidecar and --include-nvidia, and then fill the "
                     "store from the output",
                     "a sidecar store serves the files that it was made from, and not their copies "
                     "under -o");
}

/* A store that is named serves an image from outside. */
static bool find_store(struct node *binary, struct error *error) {
    const struct run *run = run_of(binary);
    struct node *file_system = node_file_system(binary);
    if (!run->command->knows_sidecars || binary->input->is_earlier_output)
        return true;
    if (file_system && !run->tree.options.sidecar_dir)
        return image_store_find(file_system, node_file(binary)->location,
                                run_fills_sidecars(run) && !node_obstacle(file_system),
                                &binary->sidecar, error);
    binary->sidecar = binary->is_on_disk || file_system ? binary->input->sidecar : NULL;
    return !run_fills_sidecars(run) || !binary->input->source.output_dir ||
           storing_refuse_output(error);
}

bool storing_take_binary(struct node *binary, struct error *error) {
    const struct run *run = run_of(binary);
    if (!find_store(binary, error))
        return false;
    if (!run_fills_sidecars(run) || node_obstacle(binary) || binary->action == FATBIN_EXCLUDED ||
        binary->input->is_earlier_output)
        return true;
    if (!binary->parent && !binary->input->sidecar)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "name one with --sidecar-dir, or give its directory",
                         "it lies in no environment, so it has no sidecar store");
    const char *directory =
        binary->is_on_disk ? path_parent(&binary->input->pool, binary->location, error) : "";
    if (directory && (binary->nvidia || run_has_flag(run, FATBIN_SIDECAR_ONLY) ||
                      (directory[0] && !directory_may_be_written(directory))))
        binary->obstacle = (struct obstacle){true, FATBIN_REASON_NOT_STORABLE, NULL};
    return directory != NULL;
}

bool storing_fills(const struct node *binary) {
    return run_fills_sidecars(run_of(binary)) && binary->sidecar &&
           binary->action != FATBIN_EXCLUDED &&
           !(binary->sidecar->is_in_image && node_obstacle(node_file_system(binary)));
}

static bool check_library(const struct object *object, struct error *error) {
    const char *name = object->system;
    for (const struct sidecar_library *library = sidecar_libraries; library->name; library++) {
        if (strstr(library->name, name))
            return true;
    }
    return FAIL_WITH(
        error, FATBIN_ERROR_UNSUPPORTED,
        "run fatpatch on that system, or build it where that system's cross-compiler is installed",
        "this build of fatpatch has no sidecar library for %s", name);
}

static bool is_embedded(const struct node *binary, const struct storing *storing,
                        const struct verdict *verdict) {
    return verdict->job && run_of(binary)->command->compiles && binary->action != FATBIN_EXCLUDED &&
           !node_obstacle(binary) && !storing->keeps_file;
}

/* Not so where the store is only to lose the input's entries, or where the image's programs could
 * not load the binary. */
static bool consults_store(const struct node *binary, const struct object *object) {
    const struct tree *tree = binary->input->tree;
    struct node *file_system = node_file_system(binary);
    if (!binary->sidecar || !object->system || (tree->writes && !tree->description))
        return false;
    if (!file_system || strcmp(object->system, "windows") == 0)
        return !file_system;
    if (!file_system->image.system)
        file_system->image.system = object->system;
    return strcmp(file_system->image.system, object->system) == 0;
}

bool storing_plan(struct node *binary, struct task *task, struct plan_request request,
                  unsigned driver, struct error *error) {
    struct plan *plan = &task->plan;
    const struct object *object = &task->binary.object;
    if (!consults_store(binary, object))
        return true;
    struct storing *storing = task->storing = POOL_NEW(&plan->pool, struct storing, 1, error);
    if (!storing)
        return false;
    storing->holdings = (struct holdings){binary->sidecar, .object = object};
    if (!holdings_find(&plan->pool, &storing->holdings, plan, error))
        return false;
    size_t targets = plan->targets->count;
    bool fills = storing_fills(binary);
    for (size_t i = 0; fills && i < plan->modules.count * targets; i++)
        storing->keeps_file |= storing->holdings.modules[i / targets].file &&
                               plan->modules.items[i / targets].verdicts[i % targets].job;
    /* Whether a module can be compiled is asked apart from whether it can be embedded. */
    if (fills && (request.is_for_sidecar || storing->keeps_file || plan_has(plan, FATBIN_CANNOT)))
        storing->plan = request.is_for_sidecar ? plan : &storing->own_plan;
    request.is_for_sidecar = true;
    if (storing->plan == &storing->own_plan &&
        !plan_for_driver(storing->plan, &task->binary, &request, error))
        return false;

    for (size_t i = 0; i < plan->modules.count * targets; i++) {
        struct verdict *own = &plan->modules.items[i / targets].verdicts[i % targets];
        struct verdict *verdict =
            storing->plan ? &storing->plan->modules.items[i / targets].verdicts[i % targets] : own;
        bool embeds = is_embedded(binary, storing, own);
        /* Relocatable code goes to a linker, and never to a loader. */
        if (storing->plan && verdict->job && verdict->job->mode == JOB_MEMBER && !embeds)
            verdict_give_up(verdict, FATBIN_REASON_NOT_STORABLE, "it is relocatable");
        if (embeds && verdict != own)
            *verdict = (struct verdict){0};
        if (embeds)
            continue;
        verdict->report.in_sidecar = storing->plan && verdict->job;
        holdings_apply(&storing->holdings.modules[i / targets], plan->targets->items[i % targets],
                       driver, verdict);
        own->for_sidecar = storing->plan ? verdict : NULL;
    }
    return !storing->plan || !plan_gains_code(storing->plan) || check_library(object, error);
}

/* It is known by its path, and by a stamp of the original's size. One that is wrongly kept costs
 * only room, since the library compares the modules. */
struct entry_file *storing_find_standby(const struct node *binary) {
    const struct binary *patched = &binary->task->binary;
    if (!binary->task->storing || !patched->object.record.size || !binary->is_on_disk)
        return NULL;
    FOR_EACH (file, &binary->sidecar->files) {
        if (file->entry && path_equal(file->source, binary->location) &&
            sidecar_has_stamp(binary->sidecar, file, patched->record.original_size))
            return file;
    }
    return NULL;
}

struct plan *storing_plan_of(const struct node *binary) {
    struct plan *plan = binary->task->storing ? binary->task->storing->plan : NULL;
    return plan && plan_gains_code(plan) ? plan : NULL;
}

bool storing_changes_image(const struct node *file_system) {
    const struct run *run = run_of(file_system);
    bool changes = false;
    if (!run->tree.writes || node_obstacle(file_system))
        return false;
    FOR_EACH (store, &file_system->image.stores)
        changes |= run->command->compiles && image_store_needs_renewal(file_system, *store);
    if (run->tree.description && !run_fills_sidecars(run))
        return changes;
    FOR_EACH (store, &file_system->image.stores) {
        FOR_EACH (file, &(*store)->files)
            changes |= !file->users;
        changes |= (*store)->files.count && !image_store_is_loaded(file_system, *store);
    }
    FOR_EACH (file, &file_system->children) {
        FOR_EACH_NODE (node, *file)
            changes |= node->sidecar && node->sidecar->is_in_image && node->task &&
                       node_file_system(node) == file_system && storing_plan_of(node);
    }
    return changes;
}

/* Fails where a file of someone else's is in the way. */
static bool list_activation(struct input *input, activation_list *files, struct error *error) {
    if (!activation_list_files(&input->pool, input->sidecar, files, error))
        return false;
    if (!input->sidecar->is_of_root && !modulefile_list(&input->pool, input->sidecar, files, error))
        return false;
    return activation_check(files, error);
}

bool storing_check(struct input *input, struct run *run, struct error *error) {
    uint64_t size = 0;
    FOR_EACH (binary, &input->binaries) {
        const struct plan *plan = storing_plan_of(*binary);
        for (size_t i = 0; plan && !(*binary)->sidecar->is_in_image && i < plan->modules.count; i++)
            size += plan->modules.items[i].verdicts->job ? plan->modules.items[i].fatbin->bytes.size
                                                         : 1;
    }
    if (size && !list_activation(input, &(activation_list){0}, error))
        return false;
    const char *place = size ? path_join(&input->pool, input->sidecar->path, "entry", error) : NULL;
    return !size ||
           (place && (!input->sidecar->is_of_root || installation_check_frozen(input, error)) &&
            (output_check(place, size, &run->tree, error) ||
             FAIL_ADVISING(error, "choose another place for the store with --sidecar-dir")));
}

struct filling {
    const bytes_list *parts;
    const struct tree *tree;
};

static bool fill(void *context, struct draft *draft, const char *directory, struct error *error) {
    (void)directory;
    const struct filling *filling = context;
    bool filled = true;
    FOR_EACH (part, filling->parts)
        filled = filled && stream_append(draft, *part, filling->tree->monitor, error);
    struct blob *written = filled ? blob_of_draft(draft, error) : NULL;
    const struct sidecar_entry *entry =
        written ? sidecar_entry_check(written->bytes.data, written->bytes.size) : NULL;
    bool sound = entry != NULL;
    for (uint64_t i = 0; sound && i < entry->module_count; i++)
        sound = sidecar_fatbin_is_whole(entry, &sidecar_modules(entry)[i]);
    if (written && !sound)
        (void)(FAIL_DAMAGED(error, "its entry in the store does not read back") ||
               error_blame_output(error));
    blob_release(&written);
    return sound;
}

static bool write_into_image(const struct node *binary, const char *path, struct filling *filling,
                             struct error *error) {
    struct draft *draft = draft_create(system_temporary_directory(), error);
    bool written =
        draft && fill(filling, draft, NULL, error) &&
        image_store_add(node_file_system(binary), path, blob_of_draft(draft, error), error);
    draft_close(draft);
    return written;
}

/* It gets the file's permissions, since it holds the file's code. */
static bool write_entry(struct node *binary, struct run *run, struct error *error) {
    struct sidecar *sidecar = binary->sidecar;
    const struct node *file = binary;
    while (!file->is_on_disk)
        file = file->parent;
    const char *source = file == binary || sidecar->is_in_image
                             ? binary->location
                             : path_join(&run->pool, file->location, binary->location, error);
    struct storing *storing = binary->task->storing;
    struct pool pool = {0};
    struct new_entry_file built = {0};
    const char *path =
        source && holdings_build_entry(&pool, &storing->holdings, storing->plan, &run->batch.store,
                                       sidecar_name_source(sidecar, source), &built, error)
            ? path_join(&run->pool, sidecar->path, built.name, error)
            : NULL;
    bool is_there = false;
    FOR_EACH (entry, &sidecar->files) {
        bool is_same = path && path_equal(entry->path, path);
        entry->users += is_same;
        is_there |= is_same && !entry->is_damaged;
    }
    struct filling filling = {&built.parts, &run->tree};
    bool written =
        path && (is_there || (sidecar->is_in_image
                                  ? write_into_image(binary, path, &filling, error)
                                  : output_write(&(struct output){file->location, file->info, path},
                                                 fill, &filling, &run->tree, error)));
    sidecar->has_gained |= written;
    storing->holdings.wrappers_entry = built.has_slots || binary->is_standby ? path : NULL;
    pool_free(&pool);
    return written;
}

/* A file in an image has no inode yet, so the library stamps it as it runs. */
static bool stamp(const struct node *binary, const struct tree *tree, struct error *error) {
    const char *entry =
        binary->task->storing ? binary->task->storing->holdings.wrappers_entry : NULL;
    if (!entry || binary->sidecar->is_in_image)
        return true;
    bool is_file = binary->is_on_disk && !binary->is_standby;
    const char *path = sidecar_name_stamp(&binary->input->pool, entry,
                                          binary->is_standby ? binary->size : binary->info.size,
                                          is_file ? &binary->info : NULL, error);
    return path && (file_info(path).kind != FILE_MISSING ||
                    output_write_bytes(&(struct output){.destination = path}, bytes_of_text(""),
                                       tree, error));
}

/* A file that is right already may be in use, which Windows minds. */
static bool activate(struct input *input, const struct tree *tree, struct error *error) {
    activation_list files = {0};
    bool is_loaded = false;
    bool has_modulefile = false;
    if (!list_activation(input, &files, error))
        return false;
    FOR_EACH (file, &files) {
        struct bytes old;
        struct error ignored;
        is_loaded |= file->is_for_python;
        has_modulefile |= strstr(file->path, "/" MODULEFILE_DIRECTORY "/" MODULEFILE_NAME) != NULL;
        if (!(file_read(&input->pool, file->path, &old, &ignored) &&
              bytes_equal(old, file->content)) &&
            !output_write_bytes(&(struct output){.destination = file->path}, file->content, tree,
                                error))
            return false;
    }
    const char *const command[] = {"fatpatch", "run", "--sidecar-dir", input->sidecar->path, "--",
                                   "COMMAND",  NULL};
    if (is_loaded)
        return node_add_note(&input->root,
                             "its Python now uses the sidecar store; start other programs with "
                             "'fatpatch run'",
                             error);
    /* Many inputs share one store, and need be told only once. */
    if (input->sidecar->is_explained)
        return true;
    input->sidecar->is_explained = true;
    const char *modules =
        path_join(&input->pool, input->sidecar->path, MODULEFILE_DIRECTORY, error);
    return modules &&
           input_add_step(input, "to run a program with the sidecar store", command, error) &&
           (!has_modulefile ||
            (input_add_step(input, "or to offer it as a module",
                            (const char *const[]){"module", "use", modules, NULL}, error) &&
             input_add_step(input, "which a user then loads",
                            (const char *const[]){"module", "load", MODULEFILE_NAME, NULL},
                            error)));
}

/* Whether the walk of the input would have come to the entry's file. */
static bool answers_for(const struct input *input, const struct entry_file *file) {
    const char *own = input->root.location;
    if (!file->source)
        return file->is_damaged;
    FOR_EACH (environment, &input->environments) {
        if (path_beneath(*environment, file->source))
            return false;
    }
    bool is_whole = input->sidecar->is_of_root && path_equal(own, input->sidecar->root);
    return (is_whole || path_equal(own, file->source) || path_beneath(own, file->source)) &&
           !tree_excludes(input->tree, file->source);
}

static bool drop_unused(struct input *input, struct run *run, struct error *error) {
    size_t count = 0;
    FOR_EACH (file, &input->sidecar->files) {
        bool goes = answers_for(input, file) && !file->users && !file->is_unwanted &&
                    !(file->source && file_info(file->source).kind == FILE_REGULAR &&
                      !file_may_be_read(file->source));
        count += goes;
        file->is_unwanted |= goes && !run_has_flag(run, FATBIN_DRY_RUN);
    }
    input->sidecar->is_tidied = !run_has_flag(run, FATBIN_DRY_RUN);
    input->changes_sidecar |= count > 0;
    return !count || node_add_note(&input->root,
                                   pool_format(&input->pool, error,
                                               "%zu entr%s dropped from the sidecar store", count,
                                               run_has_flag(run, FATBIN_DRY_RUN)
                                                   ? count == 1 ? "y would be" : "ies would be"
                                               : count == 1 ? "y was"
                                                            : "ies were"),
                                   error);
}

static bool finish_images(struct input *input, struct error *error) {
    bool finished = true;
    FOR_EACH_NODE (node, &input->root) {
        FOR_EACH (store, &node->image.stores)
            finished =
                finished && (!node->image.changes_stores ||
                             image_store_finish(node, *store, error) || FAIL_IN_NODE(error, node));
    }
    return finished;
}

/* Any add-arch replaces an outdated library, where it may. */
static bool renew(struct input *input, const struct tree *tree, struct error *error) {
    if (!input->sidecar || !activation_needs_renewal(input->sidecar) ||
        !directory_may_be_written(input->sidecar->path))
        return true;
    input->changes_sidecar = true;
    return activate(input, tree, error);
}

bool storing_write(struct input *input, struct run *run, struct error *error) {
    bool is_real = !run_has_flag(run, FATBIN_DRY_RUN) && !run->tree.options.shard_count;
    bool is_used = false;
    if (is_real && !renew(input, &run->tree, error))
        return false;
    if (!run_fills_sidecars(run))
        return !is_real || finish_images(input, error);
    FOR_EACH (each, &input->binaries) {
        struct node *binary = *each;
        struct storing *storing = binary->task->storing;
        bool is_on_disk = storing && !binary->sidecar->is_in_image;
        if (storing_plan_of(binary)) {
            if (is_real && !storing->is_done && !write_entry(binary, run, error))
                return FAIL_IN_NODE(error, binary);
            storing->is_done = true;
            input->changes_sidecar |= is_on_disk;
            binary->action = is_real ? FATBIN_STORED : FATBIN_WOULD_WRITE;
        }
        if (is_real && !stamp(binary, &run->tree, error))
            return false;
        for (size_t i = 0; is_on_disk && i < storing->holdings.count; i++)
            is_used |= storing->is_done || storing->holdings.modules[i].file;
    }
    return (!is_real || finish_images(input, error)) &&
           (!is_real || !is_used || activate(input, &run->tree, error)) &&
           (!input->sidecar || run->tree.options.shard_count || drop_unused(input, run, error));
}

bool storing_undo(struct input *input, struct run *run, struct error *error) {
    return finish_images(input, error) &&
           (!input->sidecar ||
            ((!input->sidecar->is_of_root || installation_check_frozen(input, error)) &&
             drop_unused(input, run, error)));
}

struct store_findings {
    struct finding stale;
    struct finding damaged;
    struct finding unused;
    struct finding outdated;
};

static void judge_entries(const struct input *input, const struct sidecar *store,
                          struct store_findings *findings) {
    FOR_EACH (file, &store->files) {
        if (file->is_damaged)
            finding_add_evidence(&findings->damaged, "%s", file->path);
        else if (!file->users && file->entry && (store->is_in_image || answers_for(input, file)))
            finding_add_evidence(&findings->stale, "%s", sidecar_path(file->entry));
    }
}

static bool judge_activation(struct input *input, struct finding *unused, struct error *error) {
    activation_list files = {0};
    bool has_library = false;
    if (!activation_list_files(&input->pool, input->sidecar, &files, error))
        return false;
    FOR_EACH (file, &files) {
        bool is_there = file_info(file->path).kind == FILE_REGULAR;
        has_library |= is_there && !file->is_for_python;
        if (!is_there && file->is_for_python)
            finding_add_evidence(unused, "%s is missing", file->path);
    }
    if (!has_library)
        finding_add_evidence(unused, "%s has no library", input->sidecar->path);
    return true;
}

bool storing_report(struct input *input, struct run *run, struct error *error) {
    struct store_findings findings = {finding_start(run, "stale-sidecar", false, error),
                                      finding_start(run, "damaged-sidecar", true, error),
                                      finding_start(run, "unused-sidecar", true, error),
                                      finding_start(run, "outdated-sidecar", true, error)};
    findings.outdated.report.summary =
        "The sidecar store's library is from an earlier fatpatch. It can give one build of a file "
        "the code of another.";
    findings.outdated.report.remedy = "Run add-arch again, which replaces that library.";
    findings.stale.report.summary = "The sidecar store holds code for a file that has changed or "
                                    "gone since. That code is not used.";
    findings.damaged.report.summary = "An entry of the sidecar store is damaged.";
    findings.stale.report.remedy = findings.damaged.report.remedy =
        "Run add-arch with --sidecar again, which stores what is missing and drops the rest.";
    findings.unused.report.summary =
        "The sidecar store will not be loaded, so the driver still compiles what it holds.";
    findings.unused.report.remedy = "Run add-arch with --sidecar again.";
    FOR_EACH_NODE (node, &input->root) {
        FOR_EACH (store, &node->image.stores) {
            judge_entries(input, *store, &findings);
            if (image_store_needs_renewal(node, *store))
                finding_add_evidence(&findings.outdated, "/%s in %s", (*store)->path, node->name);
            if ((*store)->files.count && !image_store_is_loaded(node, *store))
                finding_add_evidence(&findings.unused, "nothing in %s loads /%s", node->name,
                                     (*store)->path);
        }
    }
    if (input->sidecar)
        judge_entries(input, input->sidecar, &findings);
    if (input->sidecar && activation_needs_renewal(input->sidecar))
        finding_add_evidence(&findings.outdated, "%s", input->sidecar->path);
    return (!input->sidecar || !input->sidecar->files.count ||
            judge_activation(input, &findings.unused, error)) &&
           finding_finish_if_evident(&findings.stale, input) &&
           finding_finish_if_evident(&findings.damaged, input) &&
           finding_finish_if_evident(&findings.outdated, input) &&
           finding_finish_if_evident(&findings.unused, input);
}

bool storing_close(struct run *run, bool is_finished, struct error *error) {
    struct error later;
    FOR_EACH (each, &run->sidecars) {
        struct sidecar *sidecar = *each;
        bool is_empty;
        FOR_EACH (file, &sidecar->files)
            file->is_unwanted &= is_finished;
        struct error *fault = is_finished ? error : &later;
        is_finished &=
            sidecar_close(sidecar, &is_empty, fault) &&
            (!is_finished || !is_empty || !sidecar->is_tidied || activation_remove(sidecar, fault));
    }
    return is_finished;
}
