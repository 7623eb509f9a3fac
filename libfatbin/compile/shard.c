#include "compile/shard.h"

/* Whole numbers, so that every machine comes to the same sums. This is ptxas's start-up. */
#define PTX_BYTES_PER_START 4400

static int compare_largest_first(const void *a, const void *b) {
    const struct job *first = *(struct job *const *)a;
    const struct job *second = *(struct job *const *)b;
    return first->text_size != second->text_size
               ? COMPARE(second->text_size, first->text_size)
               : memcmp(&first->key, &second->key, sizeof first->key);
}

bool shard_keep_own(struct fatbin_shard *shard, job_list *jobs, struct error *error) {
    struct pool pool = {0};
    size_t used = MIN(shard->count, jobs->count);
    uint64_t *loads = POOL_NEW(&pool, uint64_t, used, error);
    if (!loads)
        return false;
    VECTOR_SORT(jobs, compare_largest_first);
    shard->all_jobs = jobs->count;
    FOR_EACH (job, jobs) {
        size_t lightest = 0;
        for (size_t i = 1; i < used; i++)
            lightest = loads[i] < loads[lightest] ? i : lightest;
        loads[lightest] += PTX_BYTES_PER_START + (*job)->text_size;
        if (lightest + 1 == shard->number)
            jobs->items[shard->jobs++] = *job;
    }
    jobs->count = shard->jobs;
    pool_free(&pool);
    return true;
}
