/* Cubins, and what an entry's header must say about one. */
#ifndef FATBIN_CUBIN_H
#define FATBIN_CUBIN_H

#include "fatbin/symbol.h"

struct cubin {
    unsigned gpu;
    unsigned virtual_gpu; /* The target of its PTX; 0 if it does not say. */
    unsigned abi;
    bool mercury;
    bool relocatable;
    struct bytes compat; /* Empty unless the header must repeat it. */
    uint64_t size;
};

/* Checks that the cubin is whole. `compat` points into `bytes`. */
bool cubin_parse(struct bytes bytes, struct cubin *cubin, struct error *error);

/* Where ptxas names itself and its options. Empty if there is no such note. */
struct bytes cubin_tool_note(struct bytes bytes);

/* 'a' if its header says that it runs on its own GPU alone, which from CUDA 13 on none does. */
char cubin_suffix(struct bytes bytes, const struct cubin *cubin);

bool cubin_list_symbols(struct pool *pool, struct bytes bytes, symbol_list *symbols,
                        struct error *error);

/* The major version of the CUDA that made a cubin, from its first CUBIN_PREFIX_SIZE bytes; 0 if
 * they do not say. */
unsigned cubin_cuda_major(struct bytes prefix);
/* These two go by the same bytes. */
bool cubin_starts(struct bytes prefix);
bool cubin_is_relocatable(struct bytes prefix);
enum {
    CUBIN_PREFIX_SIZE = 64
};

/* The entry for a cubin with an LZ4 payload. Its identifier and its host and debug flags are
 * those of the entry it was compiled from. */
struct entry cubin_entry(const struct cubin *cubin, struct arch target, struct bytes compressed,
                         const struct entry *source);

#endif
