#include "loaders.h"

#include "log.h"
#include "sidecar/ptx_text.h"
#include "stores.h"

#include <stdatomic.h>
#include <string.h>

#define FATBIN_MAGIC "\x50\xED\x55\xBA"

enum {
    FATBIN_HEADER_SIZE = 16,
    /* A profiler or a scheduler may stand between the program and the driver, with functions of the
     * same names. Each needs a stand-in of its own, or they would call each other for ever. */
    STAND_INS = 4,
    /* The CU_JIT_ options that leave the code as it is: the time, the logs, the context's target.
     */
    HARMLESS_OPTIONS = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 8 | 1 << 12,
};

/* `limit` is SIZE_MAX for an image that has only its own form to end it. */
static const void *find(const char *image, size_t limit) {
    if (limit >= FATBIN_HEADER_SIZE && strncmp(image, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) == 0) {
        uint64_t size;
        memcpy(&size, image + 8, sizeof size);
        return size <= limit - FATBIN_HEADER_SIZE ? stores_find(image, FATBIN_HEADER_SIZE + size)
                                                  : NULL;
    }
    size_t size = limit == SIZE_MAX ? strlen(image) : strnlen(image, limit);
    size_t start = ptx_text_skip_blanks(image, size);
    size_t end = start < size && image[start] == '.'
                     ? start + ptx_text_length(image + start, size - start)
                     : start;
    return end > start && end + ptx_text_skip_blanks(image + end, size - end) == size
               ? stores_find(image + start, end - start)
               : NULL;
}

static const void *choose(const char *loader, const void *image, size_t limit, const int *options,
                          unsigned count) {
    if (!image || stores_hold(image))
        return image;
    for (unsigned i = 0; i < count; i++) {
        if (!options || (unsigned)options[i] >= 32 || !(HARMLESS_OPTIONS >> options[i] & 1)) {
            log_line("passed on an image for %s: a JIT option may change its code", loader);
            return image;
        }
    }
    const void *stored = find(image, limit);
    log_line(stored ? "swapped an image for %s" : "passed on an image for %s: no store has it",
             loader);
    return stored ? stored : image;
}

static const void *swap(const char *loader, const void *image, const int *options, unsigned count) {
    struct last_error saved = platform_save_error();
    const void *chosen = choose(loader, image, SIZE_MAX, options, count);
    platform_restore_error(saved);
    return chosen;
}

typedef int load_data_type(void *module, const void *image);
typedef int load_data_ex_type(void *module, const void *image, unsigned count, int *options,
                              void **values);
typedef int load_library_type(void *library, const void *image, int *options, void **values,
                              unsigned count, void *own_options, void **own_values,
                              unsigned own_count);
typedef int get_address_type(const char *name, function *found, int version, uint64_t flags);
typedef int get_address_v2_type(const char *name, function *found, int version, uint64_t flags,
                                void *status);

static int load_data(function real, void *module, const void *image) {
    return ((load_data_type *)real)(module, swap("cuModuleLoadData", image, NULL, 0));
}

static int load_fatbin(function real, void *module, const void *image) {
    return ((load_data_type *)real)(module, swap("cuModuleLoadFatBinary", image, NULL, 0));
}

static int load_data_ex(function real, void *module, const void *image, unsigned count,
                        int *options, void **values) {
    return ((load_data_ex_type *)real)(module, swap("cuModuleLoadDataEx", image, options, count),
                                       count, options, values);
}

static int load_library(function real, void *library, const void *image, int *options,
                        void **values, unsigned count, void *own_options, void **own_values,
                        unsigned own_count) {
    return ((load_library_type *)real)(library, swap("cuLibraryLoadData", image, options, count),
                                       options, values, count, own_options, own_values, own_count);
}

static int load_file(function real, void *module, const void *path) {
    struct last_error saved = platform_save_error();
    size_t size;
    const void *image = path ? platform_map(path, &size) : NULL;
    const void *stored = choose("cuModuleLoad", image, image ? size : 0, NULL, 0);
    function from_memory = stored == image ? NULL : platform_sibling(real, "cuModuleLoadData");
    if (image)
        platform_unmap(image, size);
    platform_restore_error(saved);
    return from_memory ? ((load_data_type *)from_memory)(module, stored)
                       : ((load_data_type *)real)(module, path);
}

/* Asked for itself, it gives the form that goes with the caller's CUDA. */
static int wrap_found(int status, const char *name, function *found, int version) {
    if (status == 0 && name && found)
        *found = loaders_wrap(strcmp(name, "cuGetProcAddress") == 0 && version >= 12000
                                  ? "cuGetProcAddress_v2"
                                  : name,
                              *found);
    return status;
}

static int get_address(function real, const char *name, function *found, int version,
                       uint64_t flags) {
    return wrap_found(((get_address_type *)real)(name, found, version, flags), name, found,
                      version);
}

static int get_address_v2(function real, const char *name, function *found, int version,
                          uint64_t flags, void *status) {
    return wrap_found(((get_address_v2_type *)real)(name, found, version, flags, status), name,
                      found, version);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): these are lists of parameters. */
#define STAND_IN(body, number, parameters, ...)                                                    \
    static int body##_##number parameters {                                                        \
        return body(body##_reals[number], __VA_ARGS__);                                            \
    }
#define DEFINE(body, ...)                                                                          \
    static _Atomic(function) body##_reals[STAND_INS];                                              \
    STAND_IN(body, 0, __VA_ARGS__)                                                                 \
    STAND_IN(body, 1, __VA_ARGS__)                                                                 \
    STAND_IN(body, 2, __VA_ARGS__)                                                                 \
    STAND_IN(body, 3, __VA_ARGS__)
#define ROW(name, body)                                                                            \
    {                                                                                              \
        name, body##_reals, {                                                                      \
            (function) body##_0, (function)body##_1, (function)body##_2, (function)body##_3        \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE(load_data, (void *a, const void *b), a, b)
DEFINE(load_fatbin, (void *a, const void *b), a, b)
DEFINE(load_file, (void *a, const void *b), a, b)
DEFINE(load_data_ex, (void *a, const void *b, unsigned c, int *d, void **e), a, b, c, d, e)
DEFINE(load_library,
       (void *a, const void *b, int *c, void **d, unsigned e, void *f, void **g, unsigned h), a, b,
       c, d, e, f, g, h)
DEFINE(get_address, (const char *a, function *b, int c, uint64_t d), a, b, c, d)
DEFINE(get_address_v2, (const char *a, function *b, int c, uint64_t d, void *e), a, b, c, d, e)

static const struct loader {
    const char *name;
    _Atomic(function) *reals;
    function stand_ins[STAND_INS];
} loaders[] = {
    ROW("cuModuleLoadData", load_data),
    ROW("cuModuleLoadFatBinary", load_fatbin),
    ROW("cuModuleLoad", load_file),
    ROW("cuModuleLoadDataEx", load_data_ex),
    ROW("cuLibraryLoadData", load_library),
    ROW("cuGetProcAddress", get_address),
    ROW("cuGetProcAddress_v2", get_address_v2),
};

static const struct loader *loader_named(const char *name) {
    for (size_t i = 0; name[0] == 'c' && name[1] == 'u' && i < sizeof loaders / sizeof *loaders;
         i++) {
        if (strcmp(name, loaders[i].name) == 0)
            return &loaders[i];
    }
    return NULL;
}

bool loaders_have(const char *name) {
    return loader_named(name) != NULL;
}

function loaders_wrap(const char *name, function real) {
    const struct loader *loader = real ? loader_named(name) : NULL;
    for (size_t i = 0; loader && i < STAND_INS; i++) {
        function taken = NULL;
        if (real == loader->stand_ins[i] ||
            atomic_compare_exchange_strong(&loader->reals[i], &taken, real) || taken == real)
            return loader->stand_ins[i];
    }
    return real;
}
