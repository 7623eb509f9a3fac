/* Keeps the results of jobs: cubins in a scratch file, so that the heap does not grow with them,
 * and in the cache. Any thread may call these, for different jobs. */
#ifndef COMPILE_SPOOL_H
#define COMPILE_SPOOL_H

#include "base/draft.h"
#include "compile/attempt.h"
#include "compile/cache.h"

struct spool {
    struct pool pool;
    struct lock *lock;
    struct caches caches;
    struct draft *scratch;
    struct mapping cubins;
    uint64_t heap_in_use;
    uint64_t cached_size;     /* What it has added to the cache. */
    struct error cache_fault; /* The first one, if its status is not FATBIN_OK. */
};

bool spool_open(struct spool *spool, struct caches caches, struct error *error);
/* Accepts a zeroed spool. */
void spool_close(struct spool *spool);

/* Gives the job its result if the cache has it. */
void spool_try_cache(struct spool *spool, struct job *job);
/* Gives the job its sibling's cubin, renamed, or else leaves it to be compiled. The sibling has its
 * result, and the spool was sealed since. */
void spool_try_sibling(struct spool *spool, struct job *job);
/* Takes over all that the pool holds. */
void spool_keep_pool(struct spool *spool, struct pool *pool);
void spool_keep_cubin(struct spool *spool, struct job *job, const struct attempt *attempt);
void spool_keep_refusal(struct spool *spool, struct job *job, const char *message);
void spool_keep_failure(struct spool *spool, struct job *job, const struct error *error);

/* Bracket work that decompresses the job's PTX or cubin. Waiting here keeps many threads from
 * holding large modules at once. */
void spool_claim_heap(struct spool *spool, const struct job *job);
void spool_release_heap(struct spool *spool, const struct job *job);

/* Lets spool_cubin see the jobs that are done so far. What it gave before is then gone. */
bool spool_seal(struct spool *spool, struct error *error);
struct bytes spool_cubin(const struct spool *spool, const struct job *job);

#endif
