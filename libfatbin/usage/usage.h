/* A record of use: the modules that a program has handed to the driver, by their content. */
#ifndef USAGE_USAGE_H
#define USAGE_USAGE_H

#include "base/table.h"
#include "sidecar/format.h"
#include "sidecar/usage_format.h"

struct used_module {
    struct sidecar_hash name;
    uint64_t ptx_size;
};

/* It adds up several records. A zeroed one is empty. */
struct usage {
    struct pool pool;
    struct table by_name;
    VECTOR(struct used_module) modules;
    string_list generated;   /* The files of those that lay in no file. */
    size_t with_jit_options; /* No store can serve these two. */
    size_t linked;
    bool has_whole_libraries; /* A run could not see pages. */
};

/* A module goes by its last PTX, so a patch or a store leaves it its name. */
struct used_module usage_describe(struct bytes fatbin);
struct used_module usage_describe_text(struct bytes text);

static inline bool usage_has(const struct usage *usage, struct sidecar_hash name) {
    return table_get(&usage->by_name, bytes_of(&name, sizeof name)) != NULL;
}

/* One that it has already is not added again. */
bool usage_add(struct usage *usage, struct used_module module, struct error *error);
/* Adds the record in that directory. */
bool usage_read(struct usage *usage, const char *directory, struct error *error);
/* Makes an empty record, unless there is one. */
bool usage_create(const char *directory, struct error *error);
/* Writes the modules from `first` on as the run of that number, over what it had. */
bool usage_write_run(const struct usage *usage, size_t first, const char *directory, uint64_t run,
                     struct error *error);

#endif
