/* What is known of wheels and conda packages outside their own directories. */
#ifndef FORMATS_PACKAGES_H
#define FORMATS_PACKAGES_H

#include "tree/node.h"

struct wheel_name {
    const char *distribution;
    const char *version;
    const char *build; /* Empty if there is none. */
    const char *tags;  /* "cp311-cp311-win_amd64" */
    const char *label; /* Of a variant (PEP 825); else empty. */
};

/* Cuts the text into its parts. False if it is no wheel's file name. */
bool wheel_split_name(char *text, struct wheel_name *name);
const char *wheel_file_name(struct pool *pool, const struct wheel_name *name, struct error *error);
/* Of a wheel that has been walked, even if it was saved under another. */
bool wheel_own_name(struct node *node, struct wheel_name *name, struct error *error);
/* As an index spells a project's name: in lower case, with dashes. */
const char *wheel_project_name(struct pool *pool, const char *distribution, struct error *error);
/* Its METADATA, and the Requires-Python there, which is empty if it has none. */
bool wheel_read_metadata(struct pool *pool, struct bytes wheel, struct bytes *metadata,
                         const char **requires_python, struct error *error);

struct conda_name {
    const char *name;
    const char *version;
    const char *build;
    const char *extension; /* ".conda" or ".tar.bz2" */
};

enum {
    CONDA_BUILD_LIMIT = 64 /* CEP 26 */
};

/* As for a wheel. */
bool conda_split_name(char *text, struct conda_name *name);
bool conda_own_name(struct node *node, struct conda_name *name, const char **subdir,
                    struct error *error);
/* A record's timestamp, which is in seconds or in milliseconds, so many seconds later. */
int64_t conda_later_timestamp(int64_t timestamp, unsigned seconds);

/* These have the rebuilt package state the build tag, or the build string, that is in this file
 * name. They fail if the name says anything else that is untrue of the package. */
bool wheel_take_name(struct node *node, const char *file_name, struct error *error);
bool conda_take_name(struct node *node, const char *file_name, struct error *error);
/* Has a package that gets a new build string say that it needs a driver of this CUDA. */
void conda_require_cuda(struct node *node, unsigned major);

#endif
