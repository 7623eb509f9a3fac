/* Which driver a process on Linux would load. */
#include "loader_cache.h"
#include "platform.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER "libcuda.so.1"

/* A Jetson's own numbers are below 100, and say nothing here. */
static unsigned version_at(const char *text) {
    unsigned version = 0;
    size_t length = strspn(text, "0123456789");
    for (size_t i = 0; length <= 4 && i < length; i++)
        version = version * 10 + (unsigned)(text[i] - '0');
    return text[length] == '.' && version >= 100 ? version : 0;
}

/* The name leads to a file such as libcuda.so.580.95.05. False if there is none. */
static bool read_link(const char *path, unsigned *version) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    const char *name = strstr(real, "/libcuda.so.");
    *version = name ? version_at(name + strlen("/libcuda.so.")) : 0;
    return true;
}

static bool search_variable(unsigned *version) {
    const char *next = getenv("LD_LIBRARY_PATH");
    for (size_t length; next && *next; next += length + (next[length] != 0)) {
        char path[PATH_SIZE];
        length = strcspn(next, ":;");
        snprintf(path, sizeof path, "%.*s/" DRIVER, (int)length, next);
        if (read_link(path, version))
            return true;
    }
    return false;
}

static unsigned version_of_library(const char *root) {
    unsigned version;
    if (search_variable(&version))
        return version;
    char path[PATH_SIZE];
    size_t size;
    snprintf(path, sizeof path, "%s/etc/ld.so.cache", root);
    const char *cache = platform_map(path, &size);
    if (!cache)
        return 0;
    const char *library = loader_cache_find(cache, size, DRIVER);
    snprintf(path, sizeof path, "%s%s", root, library ? library : "");
    platform_unmap(cache, size);
    return library && read_link(path, &version) ? version : 0;
}

static unsigned version_of_kernel_module(const char *root) {
    char path[PATH_SIZE];
    char text[256] = "";
    snprintf(path, sizeof path, "%s/proc/driver/nvidia/version", root);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    (void)!read(file, text, sizeof text - 1);
    close(file);
    text[strcspn(text, "\n")] = 0;
    for (const char *at = text; (at = strchr(at, ' '));) {
        unsigned version = version_at(++at);
        if (version)
            return version;
    }
    return 0;
}

/* With NVIDIA's package for forward compatibility, the library is newer than the kernel's module.
 */
unsigned platform_driver(void) {
    const char *root = getenv("FATPATCH_SYSTEM_ROOT");
    unsigned version = version_of_library(root ? root : "");
    return version ? version : version_of_kernel_module(root ? root : "");
}
