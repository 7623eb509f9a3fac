/* Finds the x86-64 instructions that refer to given addresses. */
#ifndef HOST_X86_USES_H
#define HOST_X86_USES_H

#include "host/host.h"

struct use {
    uint64_t target;
    uint64_t instruction;
    bool proved;    /* The address goes to a loader, and nowhere else. */
    bool is_access; /* It reads or writes exactly there, and forms no pointer. */
    struct reference reference;
};

typedef VECTOR(struct use) use_list;

/* Lists the uses of addresses in the sorted spans. To `prove`, each span must be one byte. Bytes
 * that may be a use of a span's start but cannot be decoded count as an unproved use. */
bool x86_find_uses(struct host *host, const span_list *watched, bool prove, use_list *uses,
                   struct error *error);

#endif
