#include "compile/spool.h"

#include "base/system.h"
#include "base/thread.h"
#include "fatbin/payload.h"

#define HEAP_BUDGET (64 * MIB)

bool spool_open(struct spool *spool, struct caches caches, struct error *error) {
    *spool = (struct spool){.caches = caches, .lock = lock_create(error)};
    spool->scratch = spool->lock ? draft_create(system_temporary_directory(), error) : NULL;
    return spool->scratch != NULL;
}

void spool_close(struct spool *spool) {
    file_unmap(&spool->cubins);
    draft_close(spool->scratch);
    lock_destroy(spool->lock);
    pool_free(&spool->pool);
    *spool = (struct spool){0};
}

static void keep_message(struct spool *spool, struct job *job, enum job_state state,
                         enum fatbin_status status, const char *message, const char *remedy) {
    struct error ignored;
    lock_acquire(spool->lock);
    const char *copy = pool_copy(&spool->pool, bytes_of_text(message), &ignored);
    remedy = pool_copy(&spool->pool, bytes_of_text(remedy), &ignored);
    lock_release(spool->lock);
    job->result = (struct job_result){
        .state = state,
        .status = status,
        .remedy = remedy ? remedy : "",
        .message = copy ? copy : "out of memory",
    };
}

void spool_keep_refusal(struct spool *spool, struct job *job, const char *message) {
    keep_message(spool, job, JOB_REFUSED, FATBIN_OK, message, "");
}

void spool_keep_failure(struct spool *spool, struct job *job, const struct error *error) {
    keep_message(spool, job, JOB_FAILED, error->status, error->cause, error->remedy);
}

static void keep(struct spool *spool, struct job *job, enum job_state state, struct cubin cubin,
                 struct bytes compressed) {
    struct error error;
    lock_acquire(spool->lock);
    struct span stored = {draft_size(spool->scratch), compressed.size};
    cubin.compat.data = (const uint8_t *)pool_copy(&spool->pool, cubin.compat, &error);
    bool kept = cubin.compat.data && draft_append(spool->scratch, compressed, &error);
    lock_release(spool->lock);
    if (kept)
        job->result = (struct job_result){.state = state, .cubin = cubin, .stored = stored};
    else
        spool_keep_failure(spool, job, &error);
}

void spool_keep_cubin(struct spool *spool, struct job *job, const struct attempt *attempt) {
    struct error error;
    struct cache_value value = {attempt->compressed, attempt->cubin.size};
    if (spool->caches.own && !cache_store(spool->caches.own, &job->key, value, &error)) {
        lock_acquire(spool->lock);
        if (spool->cache_fault.status == FATBIN_OK)
            spool->cache_fault = error;
        lock_release(spool->lock);
    }
    keep(spool, job, JOB_COMPILED, attempt->cubin, attempt->compressed);
}

static void try_one_cache(struct spool *spool, struct job *job, const char *directory) {
    if (!directory || job->result.state != JOB_WAITING)
        return;
    struct pool pool = {0};
    struct cache_value value;
    if ((directory == spool->caches.own ? cache_load : cache_peek)(&pool, directory, &job->key,
                                                                   &value)) {
        struct entry entry = {
            .flags = ENTRY_LZ4,
            .payload = value.compressed,
            .plain_size = value.plain_size,
        };
        struct error ignored;
        struct bytes plain;
        struct cubin cubin;
        if (payload_read(&pool, &entry, UINT64_MAX, &plain, &ignored) &&
            attempt_check_output(job, plain, &cubin, &ignored))
            keep(spool, job, JOB_CACHED, cubin, value.compressed);
    }
    pool_free(&pool);
}

void spool_try_cache(struct spool *spool, struct job *job) {
    spool_claim_heap(spool, job);
    try_one_cache(spool, job, spool->caches.own);
    FOR_EACH (directory, &spool->caches.read_only)
        try_one_cache(spool, job, *directory);
    spool_release_heap(spool, job);
}

static uint64_t heap_claim(const struct job *job) {
    return MIN(job->ptx.plain_size, HEAP_BUDGET);
}

void spool_claim_heap(struct spool *spool, const struct job *job) {
    lock_acquire(spool->lock);
    while (spool->heap_in_use + heap_claim(job) > HEAP_BUDGET)
        lock_wait(spool->lock, 1);
    spool->heap_in_use += heap_claim(job);
    lock_release(spool->lock);
}

void spool_release_heap(struct spool *spool, const struct job *job) {
    lock_acquire(spool->lock);
    spool->heap_in_use -= heap_claim(job);
    lock_notify(spool->lock);
    lock_release(spool->lock);
}

bool spool_seal(struct spool *spool, struct error *error) {
    file_unmap(&spool->cubins);
    lock_acquire(spool->lock);
    bool is_mapped = draft_map(spool->scratch, &spool->cubins, error);
    lock_release(spool->lock);
    return is_mapped;
}

struct bytes spool_cubin(const struct spool *spool, const struct job *job) {
    return bytes_of(spool->cubins.bytes.data + job->result.stored.start, job->result.stored.size);
}
