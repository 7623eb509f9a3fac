/* What the file systems of all kinds of image have in common. */
#ifndef FORMATS_IMAGE_FILE_SYSTEM_H
#define FORMATS_IMAGE_FILE_SYSTEM_H

#include "tree/format.h"

/* The order in which members are offered: by name, but sidecar stores first, since the plans of the
 * binaries depend on them. */
int file_system_compare(const char *a, const char *b);
/* A format's `is_metadata`: the records of installed packages. A system's lists of checksums are
 * its package manager's. */
bool file_system_is_metadata(const struct node *node, const char *name);
/* A format's `check_source`: the provenance record must be one that can be carried on. */
bool file_system_check_source(struct node *node, struct error *error);
/* A format's `audit`, of the packages' records and of ours. */
bool file_system_audit(struct node *node, string_list *faults, struct error *error);

/* What a run was given. */
struct image_origin {
    const char *name;
    struct digest digest;
    bool is_recorded; /* The record in the image names it already. */
};

/* Gives their fates to the packages' records, and to the provenance record in the root. */
bool file_system_update_records(struct node *node, struct image_origin origin, struct error *error);
/* The provenance record, as it is to be written if it has a fate; empty if there is none. */
struct bytes file_system_provenance(const struct node *node);

#endif
