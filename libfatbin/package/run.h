/* What all the inputs of one run share. */
#ifndef PACKAGE_RUN_H
#define PACKAGE_RUN_H

#include "compile/batch.h"
#include "patch/binary.h"

struct run {
    struct pool pool;
    struct fatbin_options options; /* With the defaults filled in. */
    const struct fatbin_callbacks *monitor;
    struct binary_options binary_options;
    arch_list targets;
    struct toolchains toolchains;
    struct batch batch;
    VECTOR(struct input) inputs;
};

static inline bool run_has_flag(const struct run *run, enum fatbin_flag flag) {
    return (run->options.flags & flag) != 0;
}

#endif
