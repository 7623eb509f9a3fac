#include "compile/spool.h"

#include "base/system.h"
#include "base/thread.h"
#include "fatbin/payload.h"
#include "fatbin/rename.h"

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
        .message = copy ? copy : NO_MEMORY,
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

void spool_keep_pool(struct spool *spool, struct pool *pool) {
    lock_acquire(spool->lock);
    pool_merge(&spool->pool, pool);
    lock_release(spool->lock);
}

/* Under a masked key a cubin follows its tokens. Where another build has that key, its cubin could
 * not be renamed, so this one goes under its own key. */
static bool store(struct pool *pool, struct spool *spool, const struct job *job,
                  struct cache_value *value, struct error *error) {
    struct cache_value other;
    if (!job->tokens || cache_peek(pool, spool->caches.own, &job->masked_key, &other))
        return cache_store(spool->caches.own, &job->key, *value, error);
    struct buffer both = {.pool = pool, .error = error};
    buffer_append(&both, bytes_of(job->tokens, strlen(job->tokens) + 1));
    buffer_append(&both, value->compressed);
    value->compressed = buffer_bytes(&both);
    return !both.failed && cache_store(spool->caches.own, &job->masked_key, *value, error);
}

void spool_keep_cubin(struct spool *spool, struct job *job, const struct attempt *attempt) {
    if (spool->caches.own) {
        struct pool pool = {0};
        struct error error;
        struct cache_value value = {attempt->compressed, attempt->cubin.size};
        bool is_stored = store(&pool, spool, job, &value, &error);
        lock_acquire(spool->lock);
        if (is_stored)
            spool->cached_size += cache_entry_size(value);
        else if (spool->cache_fault.status == FATBIN_OK)
            spool->cache_fault = error;
        lock_release(spool->lock);
        pool_free(&pool);
    }
    keep(spool, job, JOB_COMPILED, attempt->cubin, attempt->compressed);
}

/* The cubin was compiled from PTX with those tokens, which are NULL if they are the job's own. */
static void try_cubin(struct spool *spool, struct job *job, enum job_state state,
                      struct cache_value value, const char *tokens) {
    struct entry entry = {
        .flags = ENTRY_LZ4,
        .payload = value.compressed,
        .plain_size = value.plain_size,
    };
    struct pool pool = {0};
    struct error ignored;
    struct bytes plain;
    struct cubin cubin;
    bool fits = payload_read(&pool, &entry, UINT64_MAX, &plain, &ignored);
    if (fits && tokens && strcmp(tokens, job->tokens) != 0) {
        struct tokens from = tokens_split(bytes_of_text(tokens));
        struct tokens to = tokens_split(bytes_of_text(job->tokens));
        fits = cubin_rename(&pool, plain, &from, &to, &plain) &&
               payload_compress(&pool, plain, &value.compressed, &ignored);
    }
    if (fits && attempt_check_output(job, plain, &cubin, &ignored))
        keep(spool, job, state, cubin, value.compressed);
    pool_free(&pool);
}

static void try_entry(struct spool *spool, struct job *job, const char *directory, bool is_masked) {
    if (!directory || job->result.state != JOB_WAITING)
        return;
    struct pool pool = {0};
    struct cache_value value;
    const struct digest *key = is_masked ? &job->masked_key : &job->key;
    if ((directory == spool->caches.own ? cache_load : cache_peek)(&pool, directory, key, &value)) {
        const char *tokens = is_masked ? bytes_string_at(value.compressed, 0) : NULL;
        value.compressed = bytes_from(value.compressed, tokens ? strlen(tokens) + 1 : 0);
        if (tokens || !is_masked)
            try_cubin(spool, job, JOB_CACHED, value, tokens);
    }
    pool_free(&pool);
}

static void try_one_cache(struct spool *spool, struct job *job, const char *directory) {
    try_entry(spool, job, directory, false);
    if (job->tokens)
        try_entry(spool, job, directory, true);
}

void spool_try_sibling(struct spool *spool, struct job *job) {
    const struct job *sibling = job->sibling;
    job->sibling = NULL;
    /* A refusal quotes the PTX, so each build gets its own. */
    if (sibling->result.state == JOB_FAILED)
        job->result = sibling->result;
    if (!job_has_cubin(sibling))
        return;
    struct cache_value value = {spool_cubin(spool, sibling), sibling->result.cubin.size};
    spool_claim_heap(spool, job);
    try_cubin(spool, job, sibling->result.state, value, sibling->tokens);
    spool_release_heap(spool, job);
    job->is_renamed = job_has_cubin(job);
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
