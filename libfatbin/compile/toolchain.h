/* The ptxas programs on this machine, and which one to use. */
#ifndef COMPILE_TOOLCHAIN_H
#define COMPILE_TOOLCHAIN_H

#include "arch/targets.h"
#include "base/digest.h"

struct ptxas_version {
    unsigned major;
    unsigned minor;
    unsigned patch;
};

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
    struct digest identity; /* Set once it is chosen. */
    bool chosen;
    struct linker linker; /* Once linkers_find has run. */
};

struct toolchains {
    struct pool pool;
    const struct fatbin_callbacks *monitor;
    VECTOR(struct ptxas) found;
    string_list unusable; /* Why each of the others was passed over. */
    bool linkers_sought;
    unsigned oldest_driver; /* That must load the result; 0 for any. */
};

/* Uses only the `given` paths, up to a NULL, if there are any. */
bool toolchains_find(struct toolchains *toolchains, const char *const *given, struct error *error);

/* Runs a program for what it prints, which lies in the pool. */
bool toolchains_ask(struct toolchains *toolchains, const char *const *arguments,
                    struct bytes *answer, struct error *error);

/* The newest ptxas of the oldest CUDA major that takes both, since a later major needs a later
 * driver. NULL if there is none. A `ptx_version` of 0 asks about the target alone. */
struct ptxas *toolchains_choose(const struct toolchains *toolchains, struct arch target,
                                unsigned ptx_version);

/* The same, among those that have a linker. */
struct ptxas *toolchains_choose_for_link(const struct toolchains *toolchains, struct arch target,
                                         unsigned ptx_version);

/* Marks it as chosen, and hashes the program for the cache. */
bool ptxas_adopt(struct ptxas *ptxas, struct error *error);

/* Says what was found, why none knows the target, and how to install one that does. */
void toolchains_explain_missing(const struct toolchains *toolchains, struct arch target,
                                struct error *error);

/* The pip requirement for a ptxas that takes the target and the PTX; NULL if none is known. */
const char *ptxas_package_for(struct arch target, unsigned ptx_version);
/* How to install that package for fatpatch's own use; NULL as above. */
const char *ptxas_install_advice(struct arch target, unsigned ptx_version);
/* Follows the advice to upgrade a package that torch or TensorFlow may pin. */
#define UNLESS_PINNED " (if your framework pins it, install fatpatch apart, with pipx or uvx)"

#endif
