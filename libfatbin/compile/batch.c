#include "compile/batch.h"

#include "base/monitor.h"
#include "base/parallel.h"
#include "compile/link.h"
#include "compile/ptxas.h"
#include "compile/split.h"

struct pass {
    struct store *store;
    struct job **jobs;
    void (*act)(struct store *store, struct job *job);
};

bool batch_add(struct batch *batch, struct job *job, struct error *error) {
    FOR_EACH (input, &job->inputs) {
        if (input->job && !split_if_large(&batch->pool, input->job, batch->split_compile, error))
            return false;
    }
    return split_if_large(&batch->pool, job, batch->split_compile, error) &&
           VECTOR_PUSH(&batch->pool, error, job->mode == JOB_LINK ? &batch->links : &batch->jobs,
                       job);
}

void batch_close(struct batch *batch) {
    store_close(&batch->store);
    pool_free(&batch->pool);
    *batch = (struct batch){.split_compile = batch->split_compile, .shard = batch->shard};
}

static bool act_on_one(void *context, size_t index, struct error *error) {
    (void)error;
    struct pass *pass = context;
    pass->act(pass->store, pass->jobs[index]);
    return true;
}

static bool act_on_all(struct store *store, const job_list *jobs, unsigned threads,
                       void (*act)(struct store *store, struct job *job),
                       const struct fatbin_callbacks *monitor, struct error *error) {
    struct pass pass = {store, jobs->items, act};
    return parallel_for_monitored(jobs->count, threads, act_on_one, &pass, monitor, error);
}

static void make_key(struct store *store, struct job *job) {
    struct error error;
    store_claim_heap(store, job);
    bool made = ptxas_make_key(job, &error);
    store_release_heap(store, job);
    if (!made)
        store_keep_failure(store, job, &error);
}

static int compare_keys(const void *a, const void *b) {
    return memcmp(&(*(struct job *const *)a)->key, &(*(struct job *const *)b)->key,
                  sizeof(struct digest));
}

static bool repeats_previous(const job_list *sorted, struct job *const *job) {
    return job > sorted->items && compare_keys(job - 1, job) == 0;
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
            !act_on_all(&batch->store, &members, threads, make_key, monitor, error))
            return false;
        link_make_key(*link);
        link_inherit_fault(*link);
        if ((*link)->result.state == JOB_WAITING && !batch->shard.count)
            store_try_cache(&batch->store, *link);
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
        if (load64((*job)->key.bytes) % shard->count + 1 == shard->number)
            jobs->items[kept++] = *job;
    }
    shard->all_jobs += jobs->count;
    shard->jobs += jobs->count = kept;
}

/* Jobs with the same key are run once. */
static bool run_distinct(struct batch *batch, job_list *jobs, struct schedule_limits limits,
                         const struct fatbin_callbacks *monitor, struct error *error) {
    struct store *store = &batch->store;
    VECTOR_SORT(jobs, compare_keys);
    job_list distinct = {0};
    FOR_EACH (job, jobs) {
        if ((*job)->result.state == JOB_WAITING && !repeats_previous(jobs, job) &&
            !VECTOR_PUSH(&batch->pool, error, &distinct, *job))
            return false;
    }
    if (batch->shard.count)
        keep_own_share(&batch->shard, &distinct);
    if (!act_on_all(store, &distinct, limits.workers, store_try_cache, monitor, error) ||
        !scheduler_run(&distinct, store, limits, monitor, error))
        return false;
    FOR_EACH (job, &distinct) {
        batch->shard.compiled += (*job)->result.state == JOB_COMPILED;
        batch->shard.cached += (*job)->result.state == JOB_CACHED;
    }
    FOR_EACH (job, jobs) {
        if ((*job)->result.state == JOB_WAITING && repeats_previous(jobs, job))
            (*job)->result = job[-1]->result;
    }
    return store_seal(store, error);
}

bool batch_look_up(struct batch *batch, struct caches caches, unsigned threads,
                   const struct fatbin_callbacks *monitor, struct error *error) {
    struct store *store = &batch->store;
    return (!batch->jobs.count && !batch->links.count) ||
           (store_open(store, caches, error) &&
            act_on_all(store, &batch->jobs, threads, make_key, monitor, error) &&
            look_up_links(batch, threads, monitor, error) &&
            act_on_all(store, &batch->jobs, threads, store_try_cache, monitor, error));
}

bool batch_run(struct batch *batch, struct caches caches, struct schedule_limits limits,
               const struct fatbin_callbacks *monitor, struct error *error) {
    struct store *store = &batch->store;
    if (!batch->jobs.count && !batch->links.count)
        return true;
    if (!store_open(store, caches, error) ||
        !act_on_all(store, &batch->jobs, limits.workers, make_key, monitor, error) ||
        !look_up_links(batch, limits.workers, monitor, error) ||
        !run_distinct(batch, &batch->jobs, limits, monitor, error))
        return false;
    FOR_EACH (link, &batch->links)
        link_inherit_fault(*link);
    if (!batch->shard.count && !run_distinct(batch, &batch->links, limits, monitor, error))
        return false;
    const struct error *fault = &store->cache_fault;
    if (fault->status == FATBIN_OK)
        return true;
    if (batch->shard.count)
        return FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "choose a writable --cache-dir",
                         "the shard's results were not all cached: %s", fault->cause);
    monitor_message(monitor, FATBIN_MESSAGE_WARNING,
                    "not all results were cached: %s; choose a writable --cache-dir", fault->cause);
    return true;
}
