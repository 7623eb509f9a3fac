/* A conda package, .conda or .tar.bz2, that is being read or rewritten. */
#ifndef FORMATS_CONDA_CONDA_H
#define FORMATS_CONDA_CONDA_H

#include "archive/zip.h"
#include "formats/records/archive_records.h"
#include "formats/records/conda_record.h"
#include "formats/records/provenance.h"

#define CONDA_INDEX "info/index.json"
#define CONDA_PATHS "info/paths.json"
#define CONDA_ABOUT "info/about.json"
#define CONDA_PROVENANCE "info/sboms/" PROVENANCE_NAME

struct conda {
    /* For a .conda only. The node's members are those of the first tar, then of the second. */
    struct zip zip;
    const struct zip_member *info_tar;
    const struct zip_member *payload_tar;
    size_t info_count;

    struct unpacking walk;
    struct table listed_sizes; /* From paths.json. */
    const char *subdir;
    const char *new_stem;  /* The same as the package's, unless it gets another build string. */
    const char *new_build; /* NULL unless so. */
    unsigned cuda_major;   /* That the new build needs; 0 to say nothing. */
    bool in_subfolder;
};

static inline const char *conda_extension(const struct conda *conda) {
    return conda->info_tar ? ".conda" : ".tar.bz2";
}

/* Sets the node's `package`, and the subdir, from the members under info/. */
bool conda_describe(struct node *node, struct error *error);
/* Gives those members their fates. Adds those that have to be made to `added`. */
bool conda_update_info(struct node *node, const struct recorded_files *changed, member_list *added,
                       struct error *error);

#endif
