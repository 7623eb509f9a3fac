#include "memo.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    BUCKET_COUNT = 1 << 13
};

struct memo {
    struct memo *next;
    struct sidecar_hash name;
    void *value;
};

static _Atomic(struct memo *) buckets[BUCKET_COUNT];

static struct sidecar_hash name_of(struct memo_key key) {
    const uint64_t words[] = {key.kind, key.hash.low, key.hash.high, key.first, key.second};
    return sidecar_hash(words, sizeof words);
}

void *memo_get(struct memo_key key) {
    struct sidecar_hash name = name_of(key);
    for (const struct memo *memo = buckets[name.low % BUCKET_COUNT]; memo; memo = memo->next) {
        if (sidecar_hash_equal(memo->name, name))
            return memo->value;
    }
    return NULL;
}

void memo_put(struct memo_key key, void *value) {
    struct memo *memo = malloc(sizeof *memo);
    if (!memo)
        return;
    struct sidecar_hash name = name_of(key);
    _Atomic(struct memo *) *bucket = &buckets[name.low % BUCKET_COUNT];
    *memo = (struct memo){*bucket, name, value};
    while (!atomic_compare_exchange_weak(bucket, &memo->next, memo))
        continue;
}
