/* A first look at a tree's entries, on all threads. Most need no other. */
#ifndef PACKAGE_INSTALLED_GLANCE_H
#define PACKAGE_INSTALLED_GLANCE_H

#include "base/file.h"
#include "package/run.h"

struct tree_entry {
    const char *path;
    struct file_info info; /* Of a link itself. */
    bool is_ordinary;      /* A file that was read, and is neither GPU code nor a package. */
};

typedef VECTOR(struct tree_entry) tree_entry_list;

/* Fills in all but the paths. A file that cannot be read is left for the caller to report. */
bool glance_at(tree_entry_list *entries, const struct run *run, struct error *error);

#endif
