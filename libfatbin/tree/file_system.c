#include "tree/file_system.h"

static struct file_info info(const struct file_system *system, const char *path, bool follows) {
    (void)system;
    return follows ? file_info(path) : file_link_info(path);
}

static const char *resolve(const struct file_system *system, struct pool *pool, const char *path) {
    (void)system;
    struct error dangling;
    return path_resolve(pool, path, &dangling);
}

static bool list(const struct file_system *system, struct pool *pool, const char *directory,
                 string_list *paths) {
    (void)system;
    struct error unreadable;
    return directory_list(pool, directory, paths, &unreadable);
}

static bool expand(const struct file_system *system, struct pool *pool, const char *directory,
                   const char *glob, string_list *paths, struct error *error) {
    (void)system;
    return path_expand(pool, directory, glob, paths, error);
}

static bool map(const struct file_system *system, const char *path, struct mapping *file) {
    (void)system;
    struct error unreadable;
    return file_map(path, file, &unreadable);
}

const struct file_system disk = {info, resolve, list, expand, map, file_unmap};
