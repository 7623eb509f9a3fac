/* The ptxas programs on this machine. */
#ifndef COMPILE_TOOLCHAIN_H
#define COMPILE_TOOLCHAIN_H

#include "base/digest.h"
#include "base/file.h"
#include "compile/demand.h"
#include "fatbin/release.h"
#include "fatbin/targets.h"

/* nvlink, or a program of ours that takes the same arguments and loads libnvJitLink. */
struct linker {
    const char *program; /* NULL if there is none. */
    const char *library; /* NULL for nvlink. */
    struct digest identity;
};

struct ptxas {
    const char *path;
    struct ptxas_version version;
    const char *version_text;
    unsigned newest_ptx; /* As PTX_VERSION. */
    arch_list targets;
    bool can_split;
    struct file_info file; /* Before it was asked anything. */
    struct digest identity;
    bool has_identity;
    bool is_noted; /* The cache knew all this. */
    bool chosen;
    const char
        *fault; /* Set if it is to compile for a target that it is known to miscompile for. */
    struct linker linker; /* Once linkers_find has run. */
};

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

/* Hashes the program for the cache's keys, unless that is done. */
bool ptxas_identify(struct ptxas *ptxas, struct error *error);
/* Marks it as chosen, and identifies it. */
bool ptxas_adopt(struct ptxas *ptxas, struct error *error);

#endif
