/* Files by their paths, on the disk or in an image. What cannot be read counts as missing. */
#ifndef TREE_FILE_SYSTEM_H
#define TREE_FILE_SYSTEM_H

#include "base/file.h"
#include "base/path.h"

struct file_system {
    /* A link in the path's last part is followed only if that is asked for. */
    struct file_info (*info)(const struct file_system *system, const char *path, bool follows);
    /* The path with no link in it; NULL if it is not there. */
    const char *(*resolve)(const struct file_system *system, struct pool *pool, const char *path);
    /* Gives the paths of a directory's entries. */
    bool (*list)(const struct file_system *system, struct pool *pool, const char *directory,
                 string_list *paths);
    /* As path_expand, into an empty list that must not be added to afterwards. */
    bool (*expand)(const struct file_system *system, struct pool *pool, const char *directory,
                   const char *glob, string_list *paths, struct error *error);
    bool (*map)(const struct file_system *system, const char *path, struct mapping *file);
    void (*unmap)(struct mapping *file);
};

extern const struct file_system disk;

#endif
