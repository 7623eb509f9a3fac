/* A file that makes a process use a store, as it should be. */
#ifndef SIDECAR_ACTIVATION_FILE_H
#define SIDECAR_ACTIVATION_FILE_H

#include "sidecar/sidecar.h"

struct sidecar_library {
    const char *name;
    struct bytes content;
};

/* One for each system that the build had a compiler for. A NULL name follows them. */
extern const struct sidecar_library sidecar_libraries[];

struct activation_file {
    const char *path;
    struct bytes content;
    bool is_for_python;
};

typedef VECTOR(struct activation_file) activation_list;

#endif
