#include "decide/task.h"

struct plan_request task_request(const struct policy *policy, struct task_key key) {
    bool is_left_out = key.is_nvidias && !policy_has_flag(policy, FATBIN_INCLUDE_NVIDIA);
    const char *const *ptxas = policy->tree->options.ptxas;
    return (struct plan_request){
        .targets = &policy->tree->targets,
        .with_ptx = policy->aim == AIM_CHECK ? &policy->asked.with_ptx : NULL,
        .usage = policy->usage.modules.count ? &policy->usage : NULL,
        .driver = key.driver,
        .patch_driver = key.patch_driver,
        .driver_is_assumed = !policy->tree->options.oldest_driver,
        .finds_empty_kernels = policy_judges_modules(policy),
        .allow_retarget = policy_has_flag(policy, FATBIN_ALLOW_RETARGET),
        .allow_lowering = policy_has_flag(policy, FATBIN_ALLOW_LOWERING),
        .takes_any_ptxas = (ptxas && *ptxas) || policy->aim == AIM_PRUNE || policy->aim == AIM_PACK,
        .only_read = is_left_out,
        .only_planned = !policy->tree->writes,
        .nvidias = key.is_nvidias,
        .with_unloaded = policy->aim == AIM_LIST || policy->aim == AIM_VERIFY,
    };
}

static bool could_be_embedded(const struct task *task, const struct module *module) {
    if (task->binary.object.obstacle.present || module->fatbin->obstacle.present)
        return false;
    if (module->is_unused && !task->binary.record.additions.count)
        return false;
    for (size_t i = 0; i < task->plan.targets->count; i++) {
        if (module->verdicts[i].job)
            return true;
    }
    return false;
}

static bool is_stored(const struct matches *matches, size_t module) {
    return matches->sidecar && matches->modules.items[module].cubins.count;
}

/* The proof of references is slow, so it waits until there is something to compile. */
static bool find_obstacles(struct task *task, const struct policy *policy, struct error *error) {
    if (!plan_has_job(&task->plan))
        return true;
    if (!binary_prove(&task->binary, error))
        return false;
    bool grows = false;
    for (size_t i = 0; i < task->plan.modules.count; i++) {
        if (!could_be_embedded(task, &task->plan.modules.items[i]))
            continue;
        grows = true;
        task->stays_with_store |=
            is_stored(&task->matches, i) || is_stored(&task->other_matches, i);
    }
    grows &= !task->stays_with_store;
    /* A sealed file is patched from its original, which is known to have had room. */
    bool is_sealed = false;
    if (grows && !binary_is_sealed(&task->binary, &is_sealed, error))
        return false;
    return !grows || is_sealed ||
           object_plan_growth(&task->binary.object, policy->tree->writes, error);
}

static bool find_matches(struct task *task, struct sidecar *store, bool is_public,
                         struct matches *matches, struct error *error) {
    if (!store || !task->binary.object.system)
        return true;
    *matches =
        (struct matches){store, &task->plan.pool, &task->binary.object, is_public, .layout = 0};
    FOR_EACH (module, &task->plan.modules) {
        if (!matches_add(matches, module->fatbin, error))
            return false;
    }
    return matches_find(matches, error);
}

static bool read_and_judge(struct task *task, const struct policy *policy, struct task_key key,
                           struct error *error) {
    struct binary *binary = &task->binary;
    struct plan_request request = task_request(policy, key);
    if (!binary_read(binary, task->content->bytes, &policy->binary_options, error))
        return false;
    for (size_t i = 0; key.linkage && i < binary->object.fatbins.count; i++)
        binary->object.fatbins.items[i].linkage = key.linkage;
    bool needs_references =
        policy->aim == AIM_VERIFY || policy->aim == AIM_PRUNE || policy->aim == AIM_RESTORE;
    if (needs_references && !binary_prove(binary, error))
        return false;
    if (!plan_make(&task->plan, binary, &request, error))
        return false;
    if (!find_matches(task, key.store, key.is_public, &task->matches, error) ||
        !find_matches(task, key.other_store, false, &task->other_matches, error))
        return false;
    return !key.may_be_patched || find_obstacles(task, policy, error);
}

static void close_task(struct task *task) {
    pool_free(&task->plan.pool);
    binary_close(&task->binary);
    blob_release(&task->content);
    blob_release(&task->result);
}

struct task *tasks_take(struct tasks *tasks, const struct policy *policy, struct task_key key,
                        struct blob *content, struct error *error) {
    struct task *task = table_get(&tasks->by_key, bytes_of(&key, sizeof key));
    if (task && task->content && bytes_equal(task->content->bytes, content->bytes)) {
        task->users++;
        return task;
    }
    task = POOL_NEW(&tasks->pool, struct task, 1, error);
    const char *kept_key = pool_copy(&tasks->pool, bytes_of(&key, sizeof key), error);
    if (!task || !kept_key || !VECTOR_PUSH(&tasks->pool, error, &tasks->list, task))
        return NULL;
    task->content = blob_hold(content);
    task->users = 1;
    if (read_and_judge(task, policy, key, error) &&
        table_put(&tasks->pool, &tasks->by_key, bytes_of(kept_key, sizeof key), task, error))
        return task;
    close_task(task);
    return NULL;
}

void task_release(struct task *task) {
    if (--task->users)
        return;
    blob_release(&task->content);
    blob_release(&task->result);
}

void tasks_close(struct tasks *tasks) {
    FOR_EACH (task, &tasks->list)
        close_task(*task);
    pool_free(&tasks->pool);
    *tasks = (struct tasks){0};
}
