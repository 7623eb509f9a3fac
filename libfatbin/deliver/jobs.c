#include "deliver/jobs.h"

#include "base/monitor.h"

typedef bool (*file_pass)(struct gpu_file *file, struct session *session, struct error *error);

static bool gains_code(const struct gpu_file *file) {
    return gpu_file_gains(file, ROUTE_PATCH) || gpu_file_gains(file, ROUTE_STORE);
}

/* For the files, and the originals of files, that are to gain code. */
static bool for_each_file(struct input *input, file_pass pass, struct session *session,
                          struct error *error) {
    FOR_EACH (node, &input->binaries) {
        for (struct gpu_file *file = gpu_file_of(*node); file; file = file->original) {
            if (gains_code(file) && !pass(file, session, error))
                return FAIL_IN_NODE(error, *node);
        }
    }
    return true;
}

static bool find_toolchains(struct gpu_file *file, struct session *session, struct error *error) {
    (void)file;
    return session->toolchains.found.count ||
           toolchains_find(&session->toolchains, session->tree.options.ptxas, error);
}

bool jobs_find_toolchains(struct session *session, struct error *error) {
    FOR_EACH (opened, &session->window.inputs) {
        struct input *input = &(*opened)->input;
        for (size_t i = 0; input->action == FATBIN_UNCHANGED && i < input->binaries.count; i++) {
            struct gpu_file *file = gpu_file_of(input->binaries.items[i]);
            if (gains_code(file) || (file->original && gains_code(file->original)))
                return find_toolchains(file, session, error);
        }
    }
    return true;
}

static bool choose_for_job(const struct decision *decision, struct session *session,
                           struct error *error) {
    struct job *job = decision->job;
    struct choice choice;
    if (!ptxas_choose(&session->toolchains, verdict_demand(decision->verdict), &choice, error))
        return false;
    job->ptxas = choice.ptxas;
    FOR_EACH (member, &job->inputs) {
        if (member->job)
            member->job->ptxas = choice.ptxas;
    }
    if (choice.ptxas)
        return true;
    struct choice *kept = POOL_NEW(&decision->file->task->plan.pool, struct choice, 1, error);
    if (kept)
        *kept = choice;
    job->no_ptxas = kept;
    return kept != NULL;
}

/* Once for each driver, since an environment's files mostly agree. */
static void warn_of_driver(const struct gpu_file *file, struct session *session) {
    unsigned after = gpu_file_oldest_driver(file, true);
    if (after <= gpu_file_oldest_driver(file, false) ||
        after <= MAX(session->warned_driver, file->key.driver))
        return;
    session->warned_driver = after;
    monitor_message(session->tree.monitor, FATBIN_MESSAGE_WARNING,
                    "%s: the new code will need driver %u or later, which the file did not "
                    "need before; --driver VERSION limits the choice of ptxas",
                    file->node->name, after);
}

static bool choose_ptxas(struct gpu_file *file, struct session *session, struct error *error) {
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (!decision.route || decision.job->ptxas || decision.job->no_ptxas)
            continue;
        if (!choose_for_job(&decision, session, error))
            return false;
    }
    warn_of_driver(file, session);
    return true;
}

bool jobs_choose_ptxas(struct input *input, struct session *session, struct error *error) {
    return for_each_file(input, choose_ptxas, session, error);
}

static bool submit(struct gpu_file *file, struct session *session, struct error *error) {
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (!decision.route || decision.outcome != FATBIN_WILL_COMPILE ||
            decision.job->is_submitted)
            continue;
        decision.job->is_submitted = true;
        decision.job->label = file->node->name;
        FOR_EACH (member, &decision.job->inputs) {
            if (member->job)
                member->job->label = file->node->name;
        }
        if (!batch_add(&session->batch, decision.job, error))
            return false;
    }
    return true;
}

bool jobs_submit(struct input *input, struct session *session, struct error *error) {
    return for_each_file(input, submit, session, error);
}

static bool check_results(struct gpu_file *file, struct session *session, struct error *error) {
    (void)session;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (decision.route && decision.job->result.state == JOB_FAILED)
            return job_fail(decision.job, error) ||
                   FAIL_IN_MODULE(error, &file->task->binary.object, decision.fatbin);
    }
    return true;
}

bool jobs_check_results(struct input *input, struct session *session, struct error *error) {
    return session_has_flag(session, FATBIN_DRY_RUN) ||
           for_each_file(input, check_results, session, error);
}

static bool list_inherited(const struct gpu_file *file, struct gains *gains, struct error *error) {
    struct pool *pool = &file->node->input->pool;
    FOR_EACH (addition, &file->task->binary.record.additions) {
        /* The suffix is the module's, and not the user's. */
        struct arch gpu = {.number = addition->arch.number};
        if (!VECTOR_PUSH(pool, error, &gains->inherited_gpus, gpu))
            return false;
    }
    return true;
}

bool jobs_list_gains(const struct node *node, struct gains *gains, struct error *error) {
    const struct gpu_file *file = gpu_file_of(node);
    const struct spool *spool = &session_of(node)->batch.spool;
    struct pool *pool = &node->input->pool;
    if (file->inherits && !list_inherited(file, gains, error))
        return false;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        const struct job *job = decision.job;
        if (!decision_gains(&decision, ROUTE_PATCH) || !job->ptxas)
            continue;
        if (!VECTOR_PUSH(pool, error, &gains->cubins, spool_cubin(spool, job)))
            return false;
    }
    return true;
}
