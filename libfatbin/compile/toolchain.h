/* The ptxas programs on this machine. */
#ifndef COMPILE_TOOLCHAIN_H
#define COMPILE_TOOLCHAIN_H

#include "compile/demand.h"
#include "compile/tools.h"

struct toolchains {
    struct pool pool;
    const struct fatbin_callbacks *monitor;
    const char *cache; /* May be NULL. */
    VECTOR(struct ptxas) found;
    bool were_named;      /* By the user, who may take any release. */
    string_list unusable; /* Why each of the others was passed over. */
    bool linkers_sought;
    wheel_set lacking; /* The releases that would have met a demand that none of these did. */
};

/* Uses only the `given` paths, up to a NULL, if there are any. */
bool toolchains_find(struct toolchains *toolchains, const char *const *given, struct error *error);

/* Runs a program for what it prints, which lies in the pool. */
bool toolchains_ask(struct toolchains *toolchains, const char *const *arguments,
                    struct bytes *answer, struct error *error);

/* Leaves notes of them in the cache. A failure only costs the next run some time. */
void toolchains_remember(struct toolchains *toolchains);

/* Marks it as chosen, and hashes the program for the cache. */
bool ptxas_adopt(struct ptxas *ptxas, struct error *error);

#endif
