#include "decide/gpu_file.h"

#include "base/path.h"
#include "formats/formats.h"
#include "formats/image/stores.h"
#include "tree/nvidia.h"

/* The file, or the static library, whose name tells whose code it is. */
static const struct node *library_of(const struct node *node) {
    node = node_file(node);
    return node->parent && node->parent->format->is_library ? node->parent : node;
}

static bool is_installed(const struct node *node) {
    const struct node *library = library_of(node);
    return node_file_system(library) ||
           (library->is_on_disk && node->input->root.format == &environment_format);
}

/* A store that is named serves an image from outside. */
static bool find_store(struct gpu_file *file, struct sidecar **store, struct error *error) {
    const struct policy *policy = file->policy;
    struct node *node = file->node;
    struct node *file_system = node_file_system(node);
    bool makes = policy_makes_stores(policy);
    if (!policy_reads_stores(policy) || node->input->is_earlier_output)
        return true;
    if (file_system && !policy->tree->options.sidecar_dir)
        return image_store_find(file_system, node_file(node)->location,
                                makes && !node_obstacle(file_system), store, error);
    if (makes && node->input->source.output_dir)
        return policy_refuse_store_with_output(error);
    if (node->is_on_disk || file_system)
        *store = node->input->sidecar;
    if (makes && !*store && !node->parent && !node_obstacle(node) && !gpu_file_is_left_out(file))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE,
                         "name one with --sidecar-dir, or give its directory",
                         "it lies in no environment, so it has no sidecar store");
    return true;
}

/* The programs of an image can load the sidecar library of only one system. */
static bool suits_image(struct node *file_system, const char *system) {
    if (!system || strcmp(system, "windows") == 0)
        return false;
    if (!file_system->image.system)
        file_system->image.system = system;
    return strcmp(file_system->image.system, system) == 0;
}

static bool fits_store(const struct node *node, const char *system) {
    struct node *file_system = node_file_system(node);
    if (file_system)
        return suits_image(file_system, system);
    return system && node->is_on_disk && !node->input->source.output_dir;
}

static bool find_if_patchable(const struct gpu_file *file, bool *may_be_patched,
                              struct error *error) {
    const struct node *node = file->node;
    *may_be_patched = !file->key.is_nvidias && !policy_has_flag(file->policy, FATBIN_SIDECAR_ONLY);
    if (!*may_be_patched || !file->uses_store || !file->key.store)
        return true;
    const char *directory =
        node->is_on_disk ? path_parent(&node->input->pool, node->location, error) : "";
    if (!directory)
        return false;
    *may_be_patched = !node_obstacle(node) && (!*directory || directory_may_be_written(directory));
    return true;
}

static unsigned linkage_of(const struct node *node) {
    if (!node->loose_places.count)
        return 0;
    return node->loose_kind == LOOSE_PTX ? FATBIN_TEXT : FATBIN_LOOSE_CUBIN;
}

/* Only add-arch assumes that the result is for this machine. The doctor finds each environment's
 * driver itself. */
static unsigned driver_for(struct policy *policy, const struct input *input) {
    if (policy->aim == AIM_ADD || policy->aim == AIM_CHECK)
        return policy_driver(policy, policy->aim == AIM_ADD && input_is_in_place(input));
    bool takes_option = policy->aim == AIM_PRUNE || policy->aim == AIM_PACK;
    return takes_option ? policy->tree->options.oldest_driver : 0;
}

/* Frameworks keep a few helper kernels as text. Those would deny every patch of them its status 0.
 */
static bool is_slight_text(const struct gpu_file *file) {
    const struct node *node = file->node;
    if (file->key.linkage != FATBIN_TEXT || node->size > SLIGHT_PTX_SIZE || file->key.store ||
        !node->parent->has_modules)
        return false;
    FOR_EACH (module, &file->plan->modules) {
        for (size_t i = 0; i < file->plan->targets->count; i++) {
            if (module->verdicts[i].report.before != FATBIN_NEEDS_JIT)
                return false;
        }
    }
    return true;
}

static enum weight weigh(const struct gpu_file *file) {
    const struct node *node = file->node;
    bool is_static_library = library_of(node) != node_file(node);
    bool is_never_needed = is_static_library || nvidia_is_for_profiling(node->location);
    if (node->excluded || is_slight_text(file) || (file->is_installed && is_never_needed))
        return WEIGHT_NONE;
    bool is_named = !library_of(node)->parent && !node->input->source.parent;
    if (!gpu_file_is_left_out(file) || is_named)
        return WEIGHT_FULL;
    return file->is_installed && !file->policy->judges_request ? WEIGHT_NEEDED_ONLY : WEIGHT_NONE;
}

static void hold_task(struct gpu_file *file, struct task *task) {
    file->task = task;
    file->plan = &task->plan;
    file->holds_task = true;
    if (file->is_original)
        return;
    file->node->has_modules = task->plan.modules.count > 0;
    file->node->is_patched = task->binary.object.record.size > 0;
}

static bool make_key(struct gpu_file *file, struct policy *policy, struct error *error) {
    struct node *node = file->node;
    struct task_key *key = &file->key;
    key->size = node->size;
    key->linkage = (uint8_t)linkage_of(node);
    key->driver = (uint16_t)driver_for(policy, node->input);
    if (policy_reads_stores(policy) && policy->aim != AIM_RESTORE)
        key->patch_driver = (uint16_t)policy_driver(policy, input_is_in_place(node->input));
    if (!find_store(file, &key->store, error))
        return false;
    /* The store is only to lose the input's files. */
    if (policy->aim == AIM_RESTORE)
        key->store = NULL;
    if (key->store && node->is_on_disk)
        key->other_store = node->input->other_sidecar;
    if (key->store && !key->store->is_in_image) {
        if (!file_add_barriers(&node->input->pool, node_on_disk(node)->location, key->store->place,
                               SECRET_CONTENT, &file->barrier, error))
            return false;
        key->is_public = !file->barrier.path;
    }
    file->uses_store = policy_uses_store(policy, key->store);
    return find_if_patchable(file, &key->may_be_patched, error);
}

/* Loose code goes where the file around it sends it. */
static bool find_ways_to_cuda(struct gpu_file *file, struct error *error) {
    struct binary *binary = &file->task->binary;
    struct object host = {0};
    struct ways_to_cuda ways = {0};
    struct error ignored;
    bool has_host = file->node->host.size && object_recognises(file->node->host) &&
                    object_open(&host, file->node->host, &binary->object_options, &ignored);
    bool found =
        !file->fits_store || object_find_ways_to_cuda(has_host ? &host : &binary->object,
                                                      file->key.store != NULL, &ways, error);
    object_close(&host);
    file->is_for_musl = ways.is_for_musl;
    file->feeds_linker = ways.feeds_linker;
    file->fits_store &= !ways.is_for_musl;
    return found && (!file->feeds_linker || binary_prove(binary, error));
}

struct gpu_file *gpu_file_open(struct node *node, struct policy *policy, struct tasks *tasks,
                               struct error *error) {
    struct gpu_file *file = POOL_NEW(&node->input->pool, struct gpu_file, 1, error);
    if (!file)
        return NULL;
    *file = (struct gpu_file){node, policy, .is_installed = is_installed(node)};
    file->key.is_nvidias = nvidia_owns(library_of(node)->location);
    /* No licence forbids putting a library back. */
    bool is_licensed_away = file->key.is_nvidias && policy->aim != AIM_RESTORE &&
                            !policy_has_flag(policy, FATBIN_INCLUDE_NVIDIA);
    node->action = node->excluded || is_licensed_away ? FATBIN_EXCLUDED : FATBIN_UNCHANGED;
    if (!make_key(file, policy, error))
        return NULL;
    struct task *task = tasks_take(tasks, policy, file->key, node->content, error);
    if (!task)
        return NULL;
    node->binary = file;
    hold_task(file, task);
    file->fits_store = fits_store(node, task->binary.object.system);
    file->weight = weigh(file);
    if (policy->tree->writes && node->parent && !node->is_on_disk && !node->is_loose) {
        task->binary.has_digest = true;
        task->binary.digest = node->parent->members.items[node->member].digest;
    }
    return find_ways_to_cuda(file, error) ? file : NULL;
}

bool gpu_file_open_original(struct gpu_file *file, struct blob *content, struct tasks *tasks,
                            struct error *error) {
    struct gpu_file *original = POOL_NEW(&file->node->input->pool, struct gpu_file, 1, error);
    if (!original)
        return false;
    *original = *file;
    original->is_original = true;
    original->weight = WEIGHT_NONE;
    original->key.size = content->bytes.size;
    original->key.may_be_patched = false;
    struct task *task = tasks_take(tasks, file->policy, original->key, content, error);
    if (!task)
        return false;
    hold_task(original, task);
    file->original = original;
    return true;
}

void gpu_file_inherit(struct gpu_file *file, const struct gpu_file *earlier) {
    earlier->task->users++;
    node_release(file->node);
    hold_task(file, earlier->task);
    file->inherits = true;
}

void gpu_file_release(struct gpu_file *file) {
    for (; file; file = file->original) {
        if (file->holds_task)
            task_release(file->task);
        file->holds_task = false;
    }
}

bool gpu_file_can_be_stored(const struct gpu_file *file) {
    const struct node *file_system = node_file_system(file->node);
    bool would_lie_in_image = file_system && !file->policy->tree->options.sidecar_dir;
    return file->fits_store && !(would_lie_in_image && node_obstacle(file_system));
}
