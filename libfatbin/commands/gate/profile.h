/* Which code a binary or a package holds, whatever GPU is asked about. */
#ifndef COMMANDS_GATE_PROFILE_H
#define COMMANDS_GATE_PROFILE_H

#include "session/session.h"

/* The SASS, or the PTX, for one architecture. */
struct code {
    struct arch arch;
    bool is_ptx;
    bool is_partial; /* Some module has no code of this kind that runs on that GPU. */
    uint64_t size;   /* As stored. */
};

/* SASS first, and each kind in ascending order. */
typedef VECTOR(struct code) code_list;

/* A zeroed one is empty. */
struct profile {
    code_list stored;        /* In any module. */
    VECTOR(code_list) mixes; /* Each combination that a module has, unless that module is empty. */
    unsigned driver;         /* The lowest that loads something of every module; 0 if unknown. */
    size_t binary_count;     /* Of those with a module that is not empty. */
};

struct code_name {
    char text[32];
};

/* "SASS for sm_90" */
struct code_name code_name(const struct code *code);
bool code_runs_on(const struct code *code, unsigned gpu);
/* NULL if the list has none of that kind and architecture. */
struct code *code_find(const code_list *list, const struct code *like);
/* Adds its size to that of the same code, or inserts it. */
bool code_add(struct pool *pool, code_list *list, struct code code, struct error *error);

/* While the binary's content is there. */
bool profile_take(struct pool *pool, struct node *binary, struct profile *profile,
                  struct error *error);
bool profile_merge(struct pool *pool, struct profile *sum, const struct profile *part,
                   struct error *error);
/* The code of the modules that are not empty, without sizes. */
bool profile_list_code(struct pool *pool, const struct profile *profile, code_list *list,
                       struct error *error);

#endif
