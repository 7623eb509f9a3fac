/* A host file, read together with its patch record. */
#ifndef PATCH_BINARY_H
#define PATCH_BINARY_H

#include "base/draft.h"
#include "patch/record.h"

struct binary_options {
    const char *const *loaders; /* Up to a NULL, or NULL. */
    unsigned threads;
    bool drop_signature;
};

struct container_by_id {
    uint64_t id;
    const struct container *container;
};

/* It must not be moved once open. */
struct binary {
    struct pool pool;
    struct host host;
    struct host_options host_options;
    struct record record; /* Zeroed if there is none. */
    string_list loaders;  /* The caller's and the record's, sorted; a NULL follows them. */
    VECTOR(struct container_by_id) by_id;
    bool has_digest; /* Whoever has hashed the file already may say so, once it is open. */
    struct digest digest;
};

/* Finds its containers. Close it even after a failure. */
bool binary_open(struct binary *binary, struct bytes bytes, const struct binary_options *options,
                 struct error *error);
/* The two halves of that. The second is host_prove_references, and does nothing a second time. */
bool binary_skim(struct binary *binary, struct bytes bytes, const struct binary_options *options,
                 struct error *error);
bool binary_prove(struct binary *binary, struct error *error);
/* Accepts a zeroed binary. */
void binary_close(struct binary *binary);

/* NULL if no container has this id. */
const struct container *binary_container(const struct binary *binary, uint64_t id);

/* Whether it has a record, and no other tool has changed what the patch added. */
bool binary_is_sealed(const struct binary *binary, bool *sealed, struct error *error);

#endif
