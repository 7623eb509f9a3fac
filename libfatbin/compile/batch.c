#include "compile/batch.h"

#include "base/monitor.h"
#include "base/parallel.h"
#include "compile/costs.h"
#include "compile/link.h"
#include "compile/ptxas.h"
#include "compile/split.h"

struct pass {
    struct spool *spool;
    struct job **jobs;
    void (*act)(struct spool *spool, struct job *job);
};

static bool add(struct batch *batch, struct job *job, struct error *error) {
    FOR_EACH (input, &job->inputs) {
        if (input->job && !split_if_large(&batch->pool, input->job, batch->split_compile, error))
            return false;
    }
    return split_if_large(&batch->pool, job, batch->split_compile, error) &&
           VECTOR_PUSH(&batch->pool, error, job->mode == JOB_LINK ? &batch->links : &batch->jobs,
                       job);
}

bool batch_add(struct batch *batch, struct job *job, struct error *error) {
    if (add(batch, job, error))
        return true;
    /* Other inputs may share the job, and must not wait for a result that never comes. */
    job->result = (struct job_result){
        .state = JOB_FAILED, .status = error->status, .remedy = "", .message = NO_MEMORY};
    return false;
}

void batch_close(struct batch *batch) {
    spool_close(&batch->spool);
    pool_free(&batch->pool);
    *batch = (struct batch){
        .split_compile = batch->split_compile, .shard = batch->shard, .tally = batch->tally};
}

static bool act_on_one(void *context, size_t index, struct error *error) {
    (void)error;
    struct pass *pass = context;
    pass->act(pass->spool, pass->jobs[index]);
    return true;
}

static bool act_on_all(struct spool *spool, const job_list *jobs, unsigned threads,
                       void (*act)(struct spool *spool, struct job *job),
                       const struct fatbin_callbacks *monitor, struct error *error) {
    struct pass pass = {spool, jobs->items, act};
    return parallel_for_monitored(jobs->count, threads, act_on_one, &pass, monitor, error);
}

static void make_key(struct spool *spool, struct job *job) {
    struct error error;
    struct pool pool = {0};
    spool_claim_heap(spool, job);
    bool made = ptxas_make_keys(&pool, job, &error);
    spool_release_heap(spool, job);
    spool_keep_pool(spool, &pool);
    if (!made)
        spool_keep_failure(spool, job, &error);
}

static void look_up(struct spool *spool, struct job *job) {
    job->expected = costs_expect(&spool->caches, job);
    spool_try_cache(spool, job);
}

static int compare_keys(const void *a, const void *b) {
    return memcmp(&(*(struct job *const *)a)->key, &(*(struct job *const *)b)->key,
                  sizeof(struct digest));
}

static bool add_members(struct pool *pool, const struct job *link, job_list *jobs,
                        struct error *error) {
    FOR_EACH (input, &link->inputs) {
        if (input->job && !VECTOR_PUSH(pool, error, jobs, input->job))
            return false;
    }
    return true;
}

/* Only the members of a link that is not in the cache need compiling. But all shards must divide
 * the same jobs. */
static bool look_up_links(struct batch *batch, unsigned threads,
                          const struct fatbin_callbacks *monitor, struct error *error) {
    FOR_EACH (link, &batch->links) {
        job_list members = {0};
        if (!add_members(&batch->pool, *link, &members, error) ||
            !act_on_all(&batch->spool, &members, threads, make_key, monitor, error))
            return false;
        link_make_key(*link);
        (*link)->expected = costs_expect(&batch->spool.caches, *link);
        link_inherit_fault(*link);
        if ((*link)->result.state == JOB_WAITING && !batch->shard.count)
            spool_try_cache(&batch->spool, *link);
        if ((*link)->result.state == JOB_WAITING &&
            !add_members(&batch->pool, *link, &batch->jobs, error))
            return false;
    }
    return true;
}

/* By the key alone, so that shards agree without seeing all jobs at once, or each other. */
static void keep_own_share(struct fatbin_shard *shard, job_list *jobs) {
    size_t kept = 0;
    FOR_EACH (job, jobs) {
        if (load64((*job)->masked_key.bytes) % shard->count + 1 == shard->number)
            jobs->items[kept++] = *job;
    }
    shard->all_jobs += jobs->count;
    shard->jobs += jobs->count = kept;
}

/* Sorts the jobs by their keys, and lists one for each. */
static bool list_distinct(struct batch *batch, job_list *jobs, job_list *distinct,
                          struct error *error) {
    VECTOR_SORT(jobs, compare_keys);
    FOR_EACH (job, jobs) {
        if ((*job)->result.state == JOB_WAITING && !job_repeats_previous(jobs, job) &&
            !VECTOR_PUSH(&batch->pool, error, distinct, *job))
            return false;
    }
    return true;
}

static bool share_results(struct batch *batch, const job_list *sorted, struct error *error) {
    FOR_EACH (job, sorted) {
        if ((*job)->result.state == JOB_WAITING && job_repeats_previous(sorted, job))
            (*job)->result = job[-1]->result;
    }
    return spool_seal(&batch->spool, error);
}

/* Among the builds of one source, those with a result come first. */
static int compare_sources(const void *first, const void *second) {
    const struct job *a = *(struct job *const *)first;
    const struct job *b = *(struct job *const *)second;
    int order = memcmp(&a->masked_key, &b->masked_key, sizeof a->masked_key);
    return order ? order : COMPARE(b->result.state, a->result.state);
}

/* One job for each source is compiled, and the others wait for it. */
static void choose_siblings(job_list *distinct) {
    struct job *first = NULL;
    VECTOR_SORT(distinct, compare_sources);
    FOR_EACH (job, distinct) {
        if (!first || !digest_is(first->masked_key, digest_bytes(&(*job)->masked_key)))
            first = *job;
        else if ((*job)->result.state == JOB_WAITING)
            (*job)->sibling = first;
    }
}

/* Hands the results that are there to other builds, and to jobs that are equal. */
static bool spread_results(struct batch *batch, unsigned threads,
                           const struct fatbin_callbacks *monitor, struct error *error) {
    job_list ready = {0};
    FOR_EACH (job, &batch->distinct) {
        const struct job *sibling = (*job)->sibling;
        if (sibling && sibling->result.state != JOB_WAITING &&
            !VECTOR_PUSH(&batch->pool, error, &ready, *job))
            return false;
    }
    if (ready.count && !spool_seal(&batch->spool, error))
        return false;
    return act_on_all(&batch->spool, &ready, threads, spool_try_sibling, monitor, error) &&
           share_results(batch, &batch->jobs, error);
}

bool batch_look_up(struct batch *batch, struct caches caches, unsigned threads,
                   const struct fatbin_callbacks *monitor, struct error *error) {
    struct spool *spool = &batch->spool;
    if (batch_is_empty(batch))
        return true;
    if (!spool_open(spool, caches, error) ||
        !act_on_all(spool, &batch->jobs, threads, make_key, monitor, error) ||
        !look_up_links(batch, threads, monitor, error) ||
        !list_distinct(batch, &batch->jobs, &batch->distinct, error))
        return false;
    if (batch->shard.count)
        keep_own_share(&batch->shard, &batch->distinct);
    if (!act_on_all(spool, &batch->distinct, threads, look_up, monitor, error))
        return false;
    choose_siblings(&batch->distinct);
    return spread_results(batch, threads, monitor, error);
}

static void take_turn(struct job *job, const struct job *other) {
    if (job->rank <= other->rank)
        return;
    job->rank = other->rank;
    job->label = other->label;
}

/* The job that is run takes the earliest turn of those that it stands for. */
static void share_ranks(struct batch *batch) {
    for (size_t i = batch->jobs.count; i-- > 1;) {
        struct job **job = &batch->jobs.items[i];
        if (job_repeats_previous(&batch->jobs, job))
            take_turn(job[-1], *job);
    }
    FOR_EACH (job, &batch->distinct) {
        if ((*job)->sibling)
            take_turn((*job)->sibling, *job);
    }
}

static bool has_all_members(const struct job *link) {
    FOR_EACH (input, &link->inputs) {
        if (input->job && input->job->result.state == JOB_WAITING)
            return false;
    }
    return true;
}

/* Those whose members have been compiled. */
static bool run_links(struct batch *batch, struct schedule_limits limits,
                      const struct fatbin_callbacks *monitor, struct error *error) {
    job_list distinct = {0};
    size_t ready = 0;
    FOR_EACH (link, &batch->links)
        link_inherit_fault(*link);
    if (!list_distinct(batch, &batch->links, &distinct, error))
        return false;
    FOR_EACH (link, &distinct) {
        if (has_all_members(*link))
            distinct.items[ready++] = *link;
    }
    distinct.count = ready;
    return scheduler_run(&distinct, &batch->spool, limits, (struct interlude){0}, monitor, error) &&
           share_results(batch, &batch->links, error);
}

struct pause {
    struct batch *batch;
    struct interlude callers;
    struct schedule_limits limits;
    struct fatbin_callbacks monitor;
};

static bool share_and_act(void *context, struct error *error) {
    struct pause *pause = context;
    struct batch *batch = pause->batch;
    if (!spread_results(batch, 1, &pause->monitor, error))
        return false;
    if (batch->links_early && !run_links(batch, pause->limits, &pause->monitor, error))
        return false;
    return pause->callers.act(pause->callers.context, error);
}

bool batch_has_jobs_to_run(const struct batch *batch) {
    FOR_EACH (job, &batch->distinct) {
        if ((*job)->result.state == JOB_WAITING)
            return true;
    }
    return false;
}

static bool run_jobs(struct batch *batch, struct schedule_limits limits, struct interlude interlude,
                     const struct fatbin_callbacks *monitor, struct error *error) {
    struct pause pause = {batch, interlude, limits, *monitor};
    /* An early link runs beside the workers, whose progress is the one that is shown. */
    pause.limits.workers = 1;
    pause.monitor.progress = NULL;
    share_ranks(batch);
    interlude = (struct interlude){interlude.act ? share_and_act : NULL, &pause};
    /* A second round compiles the jobs whose sibling's cubin could not be renamed. */
    while (batch_has_jobs_to_run(batch)) {
        if (!scheduler_run(&batch->distinct, &batch->spool, limits, interlude, monitor, error) ||
            !spread_results(batch, limits.workers, monitor, error))
            return false;
    }
    return batch->shard.count || run_links(batch, limits, monitor, error);
}

static void count_results(struct batch *batch) {
    FOR_EACH (each, &batch->distinct) {
        const struct job *job = *each;
        bool is_hit = job->result.state == JOB_CACHED || job->is_renamed;
        batch->shard.compiled += job->result.state == JOB_COMPILED;
        batch->shard.cached += job->result.state == JOB_CACHED;
        batch->tally.hits += is_hit;
        batch->tally.misses += !is_hit && job->result.state == JOB_COMPILED;
        if (is_hit)
            batch->tally.saved_ms += (uint64_t)(job->expected.seconds * 1000);
    }
    batch->tally.size += batch->spool.cached_size;
}

bool batch_run(struct batch *batch, struct schedule_limits limits, struct interlude interlude,
               const struct fatbin_callbacks *monitor, struct error *error) {
    struct spool *spool = &batch->spool;
    if (batch_is_empty(batch))
        return true;
    bool has_run = run_jobs(batch, limits, interlude, monitor, error);
    count_results(batch);
    if (!has_run)
        return false;
    const struct error *fault = &spool->cache_fault;
    if (fault->status == FATBIN_OK)
        return true;
    if (batch->shard.count)
        return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "choose a writable --cache-dir",
                         "the shard's results were not all cached: %s", fault->cause);
    monitor_message(monitor, FATBIN_MESSAGE_WARNING,
                    "not all results were cached: %s; choose a writable --cache-dir", fault->cause);
    return true;
}
