/* A conda package, .conda or .tar.bz2, that is being read or rewritten. */
#ifndef PACKAGE_CONDA_CONDA_H
#define PACKAGE_CONDA_CONDA_H

#include "package/archive/tar.h"
#include "package/archive/zip.h"
#include "package/audit.h"
#include "package/input.h"

#define CONDA_INDEX "info/index.json"
#define CONDA_PATHS "info/paths.json"
#define CONDA_ABOUT "info/about.json"

struct conda_link {
    const char *name;
    const char *target; /* From the package's root. */
};

struct conda {
    /* For a .conda only. */
    struct zip zip;
    const struct zip_member *info_member;
    const struct zip_member *payload_member;

    /* As text, which is much smaller, since a channel's packages are all open at once. */
    struct bytes index;
    struct bytes paths; /* Old packages have none. */
    struct bytes about;
    tar_change_list python_records;
    VECTOR(struct conda_link) links;
    changed_file_list files; /* All the regular ones, if the operation audits. */

    const char *name;
    const char *subdir;
    const char *new_build; /* NULL if it stays. */
    bool in_subfolder;
    const char *stem; /* NAME-VERSION-BUILD */
    const char *new_stem;
};

static inline const char *conda_extension(const struct conda *conda) {
    return conda->info_member ? ".conda" : ".tar.bz2";
}

/* Reads index.json, and works out the patched package's name. */
bool conda_choose_name(struct input *input, const struct run *run, struct error *error);
/* Sets the file name of the package that fatpatch made this one from, or NULL. */
bool conda_name_original(struct input *input, const char **name, struct error *error);
/* Whether this about.json says that fatpatch made its package. */
bool conda_about_is_own(struct bytes text);

/* Lists what changes in the payload and in info/, once the units are patched. */
bool conda_list_changes(struct pool *pool, const struct input *input, const struct run *run,
                        tar_change_list *payload, tar_change_list *info, struct error *error);

bool conda_write(struct input *input, const struct run *run, struct error *error);

#endif
