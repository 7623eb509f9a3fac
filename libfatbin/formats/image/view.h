/* An image's file system as its programs see it. Paths are absolute, and links are followed inside
 * the image. */
#ifndef FORMATS_IMAGE_VIEW_H
#define FORMATS_IMAGE_VIEW_H

#include "tree/file_system.h"
#include "tree/node.h"

struct view_entry {
    const char *path; /* With no link in it but, perhaps, its last part. */
    struct view_entry *parent;
    struct file_info info;
    const struct member *member; /* NULL for a directory that the image does not list. */
    string_list children;        /* Their paths. */
};

struct view {
    struct file_system system; /* It comes first, so that its functions find the view. */
    struct view_entry root;
    struct table by_path;
    struct pool *pool;
};

/* It must not move afterwards. */
bool view_open(struct view *view, struct pool *pool, const struct node *file_system,
               struct error *error);
/* NULL if it is not there. */
const struct view_entry *view_find(const struct view *view, const char *path, bool follows_last);

#endif
