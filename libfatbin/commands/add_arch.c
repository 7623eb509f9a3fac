/* The main job, as a list of passes. */
#include "commands/add_arch.h"

#include "base/monitor.h"
#include "commands/estimate.h"
#include "commands/loop.h"
#include "commands/site/site.h"
#include "commands/sync/remember.h"
#include "commands/trials.h"
#include "decide/advice.h"
#include "deliver/changes.h"
#include "deliver/jobs.h"
#include "deliver/patch.h"
#include "deliver/ranks.h"
#include "deliver/store.h"
#include "deliver/write.h"

bool add_arch_check_options(struct session *session, struct error *error) {
    uint32_t number = session->tree.options.shard;
    uint32_t count = session->tree.options.shard_count;
    if (!session_require_gpus(session, error))
        return false;
    if (number > count || (count && !number))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "they count from 1",
                         "there is no shard %" PRIu32 " of %" PRIu32, number, count);
    if (count && !session->caches.own)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give --cache-dir, and not --no-cache",
                         "a shard's results go only into the cache");
    if (session->tree.options.sidecar_dir && !policy_asks_for_store(&session->policy))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give --sidecar or --sidecar-only too",
                         "--sidecar-dir names a store, but nothing is to go there");
    if (!session_has_flag(session, FATBIN_DRY_RUN))
        session->batch.shard = (struct fatbin_shard){.number = number, .count = count};
    return true;
}

static bool leaves_any(const struct gpu_file *file) {
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        bool gains = decision.route && decision.outcome != FATBIN_CANNOT;
        if (decision.matters && !gains && decision_is_left(&decision))
            return true;
    }
    return false;
}

static bool is_withheld(const struct input *input, const struct session *session) {
    if (!session_has_flag(session, FATBIN_STRICT))
        return false;
    FOR_EACH (node, &input->binaries) {
        if (leaves_any(gpu_file_of(*node)))
            return true;
    }
    return input->unexamined.count > 0;
}

/* What would stop the writing is found before hours are spent compiling. */
static bool check_and_submit(struct input *input, struct session *session, struct error *error) {
    changes_mark(&input->root);
    if (is_withheld(input, session))
        return true;
    bool writes = !session->tree.options.shard_count;
    if (writes && !write_check(input, session, error))
        return false;
    if (writes && !store_check(input, session, error))
        return false;
    return jobs_submit(input, session, error);
}

static bool settle_and_advise(struct input *input, struct session *session, struct error *error) {
    bool changes = changes_mark(&input->root);
    if (is_withheld(input, session))
        write_mark(input, FATBIN_WITHHELD);
    else if (session->tree.options.shard_count && changes)
        write_mark(input, FATBIN_WOULD_WRITE);
    return advice_add_steps(input, &session->policy, error);
}

static bool is_ready(struct node *file) {
    if (!file->is_awaited)
        return false;
    FOR_EACH_NODE (node, file) {
        for (const struct gpu_file *each = gpu_file_of(node); each; each = each->original) {
            if (!gpu_file_is_compiled(each))
                return false;
        }
    }
    return true;
}

/* The request is kept at once too, so that sync finishes a run that is cut off. */
static bool deliver_what_is_ready(struct input *input, struct session *session,
                                  struct error *error) {
    bool has_any = false;
    FOR_EACH (file, &input->root.children)
        has_any = has_any || is_ready(*file);
    if (!has_any)
        return true;
    if (!trials_run(session, error) || !patch_check_sizes(input, session, error))
        return false;
    if (!remember_request(input, session, error) || !store_write_early(input, session, error))
        return false;
    FOR_EACH (file, &input->root.children) {
        if (!is_ready(*file))
            continue;
        (*file)->is_awaited = false;
        if (!write_early(*file, session, error))
            return false;
        monitor_message(session->tree.monitor, FATBIN_MESSAGE_NOTICE, "done with %s",
                        (*file)->name);
    }
    return true;
}

static bool deliver_early(void *context, struct error *error) {
    struct session *session = context;
    (void)error; /* It is the session's. */
    loop_for_each(session, deliver_what_is_ready);
    return !session->has_failed;
}

static bool compile(struct session *session, struct error *error) {
    return session_compile(session, (struct interlude){deliver_early, session}, error);
}

void add_arch_window(struct session *session) {
    loop_step(session, jobs_find_toolchains);
    loop_for_each(session, jobs_choose_ptxas);
    loop_for_each(session, check_and_submit);
    loop_step(session, session_look_up);
    loop_step(session, estimate_window);
    loop_step(session, ranks_assign);
    loop_step(session, compile);
    loop_step(session, trials_run);
    loop_for_each(session, jobs_check_results);
    loop_for_each(session, patch_check_sizes);
    loop_for_each(session, settle_and_advise);
    loop_for_each(session, store_write);
    if (session->tree.options.shard_count)
        return;
    loop_for_each(session, remember_drop_stale);
    loop_write(session);
    loop_for_each_done(session, remember_request);
}

const struct purpose add_arch_purpose = {
    .name = "add-arch",
    .aim = AIM_ADD,
    .change = &patch_change,
    .before_walk = remember_begin,
    .examine = store_open_original,
};

enum caller {
    CALLED_BY_USER,
    CALLED_FOR_REQUEST,
    CALLED_FOR_ROOT,
};

static struct fatbin_report *add_arch(const char *const *paths,
                                      const struct fatbin_options *options, enum caller caller,
                                      wheel_set *lacking) {
    struct session session;
    if (!loop_open(&session, &add_arch_purpose, paths, options))
        return NULL;
    session.policy.judges_request = caller != CALLED_BY_USER;
    session.leaves_garbage = caller == CALLED_FOR_ROOT;
    loop_step(&session, add_arch_check_options);
    loop_enqueue(&session, &session.paths);
    while (loop_next_window(&session))
        add_arch_window(&session);
    if (lacking)
        *lacking |= session.toolchains.lacking;
    return loop_close(&session);
}

struct fatbin_report *add_arch_for_request(const char *const *paths,
                                           const struct fatbin_options *options) {
    return add_arch(paths, options, CALLED_FOR_REQUEST, NULL);
}

struct fatbin_report *add_arch_for_fix(const char *const *paths,
                                       const struct fatbin_options *options, wheel_set *lacking) {
    return add_arch(paths, options, CALLED_FOR_REQUEST, lacking);
}

struct fatbin_report *add_arch_for_root(const char *const *paths,
                                        const struct fatbin_options *options) {
    return add_arch(paths, options, CALLED_FOR_ROOT, NULL);
}

struct fatbin_report *fatbin_add_arch(const char *const *paths,
                                      const struct fatbin_options *options) {
    if (site_is_given(options))
        return site_run(&add_arch_purpose, fatbin_add_arch, paths, options);
    return add_arch(paths, options, CALLED_BY_USER, NULL);
}
