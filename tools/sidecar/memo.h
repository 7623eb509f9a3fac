/* What this process has worked out. It is only added to, and has no lock, so any thread may call
 * these, also after a fork. */
#ifndef SIDECAR_MEMO_H
#define SIDECAR_MEMO_H

#include "sidecar/format.h"

enum memo_kind {
    MEMO_PACKS,
    MEMO_MERGED,
    MEMO_HANDED_OVER,
    MEMO_OBJECT,
    MEMO_WRAPPER,
};

struct memo_key {
    enum memo_kind kind;
    struct sidecar_hash hash;
    uint64_t first;
    uint64_t second;
};

/* NULL if it is not there. */
void *memo_get(struct memo_key key);
/* Without memory for it, it is forgotten. */
void memo_put(struct memo_key key, void *value);

#endif
