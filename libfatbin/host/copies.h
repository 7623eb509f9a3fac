/* Every copy of a container in a host, and whether it may be overwritten where it lies. */
#ifndef HOST_COPIES_H
#define HOST_COPIES_H

#include "host/host.h"

struct copy {
    uint64_t address;
    struct bytes bytes;
    const struct container *container; /* NULL for a superseded copy. */
    bool is_reached;                   /* By something that may do more than load it. */
};

typedef VECTOR(struct copy) copy_list;

/* By address, in the host's pool. */
bool copies_list(struct host *host, const span_list *superseded, copy_list *copies,
                 struct error *error);

#endif
