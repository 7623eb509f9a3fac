#include "loaders.h"

#include "memo.h"
#include "offers.h"
#include "recording.h"
#include "sidecar/ptx_text.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define FATBIN_MAGIC "\x50\xED\x55\xBA"
#define WRAPPER_MAGIC "\xB1\x43\x62\x46"

enum {
    /* A profiler or a scheduler may stand between the program and the driver, with functions of the
     * same names. Each needs a stand-in of its own, or they would call each other for ever. */
    STAND_INS = 4,
    /* The CU_JIT_ options that leave the code as it is: the time, the logs, the context's target.
     */
    HARMLESS_OPTIONS = 1 << 2 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 8 | 1 << 12,
};

struct wrapper {
    uint32_t magic;
    uint32_t version;
    const void *fatbin;
    const void *members;
};

static const void *find(struct image image, enum fate *fate) {
    if (!image.size)
        return NULL;
    struct sidecar_hash key =
        sidecar_key_add((struct sidecar_hash){0}, sidecar_hash(image.data, image.size));
    struct offers offers;
    offers.count = 0;
    for (const struct store *store = stores_newest(); store; store = store->earlier)
        offers_add(&offers, store_packs(store, key, 1, fate), 0);
    return offers_choose(&offers);
}

/* It is empty for anything else. `limit` is SIZE_MAX where only its own form ends it. */
static struct image measure(const char *data, size_t limit) {
    const size_t header_size = SIDECAR_FATBIN_HEADER_SIZE;
    const struct image none = {0};
    if (limit >= header_size && strncmp(data, FATBIN_MAGIC, strlen(FATBIN_MAGIC)) == 0) {
        uint64_t size;
        memcpy(&size, data + 8, sizeof size);
        return size <= limit - header_size ? (struct image){data, header_size + size, true} : none;
    }
    size_t size = limit == SIZE_MAX ? strlen(data) : strnlen(data, limit);
    size_t start = ptx_text_skip_blanks(data, size);
    if (start == size || data[start] != '.')
        return none;
    size_t end = start + ptx_text_length(data + start, size - start);
    if (end + ptx_text_skip_blanks(data + end, size - end) != size)
        return none;
    return (struct image){data + start, end - start, false};
}

static bool may_change_code(const int *options, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        if (!options || (unsigned)options[i] >= 32 || !(HARMLESS_OPTIONS >> options[i] & 1))
            return true;
    }
    return false;
}

static const void *choose(const char *loader, const void *image, size_t limit, const int *options,
                          unsigned count) {
    if (!image || offers_gave(image))
        return image;
    enum fate fate = may_change_code(options, count) ? FATE_JIT_OPTION : FATE_NOT_STORED;
    struct image measured = measure(image, limit);
    recording_note(measured, fate == FATE_JIT_OPTION ? PASSAGE_WITH_JIT_OPTIONS : PASSAGE_PLAIN);
    const void *stored = fate == FATE_JIT_OPTION ? NULL : find(measured, &fate);
    log_count(stored ? FATE_SERVED : fate, 1);
    if (stored)
        log_line("swapped an image for %s", loader);
    else
        log_line("passed on an image for %s: it is %s", loader, fate_words[fate]);
    return stored ? stored : image;
}

/* The driver may keep a wrapper for as long as the module, and the caller's must not change. */
static const void *choose_wrapper(const char *loader, const void *original, const int *options,
                                  unsigned count) {
    struct wrapper wrapper;
    memcpy(&wrapper, original, sizeof wrapper);
    const void *fatbin = choose(loader, wrapper.fatbin, SIZE_MAX, options, count);
    if (fatbin == wrapper.fatbin)
        return original;
    wrapper.fatbin = fatbin;
    struct memo_key memo = {MEMO_WRAPPER, .hash = sidecar_hash(&wrapper, sizeof wrapper)};
    struct wrapper *copy = memo_get(memo);
    if (copy)
        return copy;
    copy = malloc(sizeof *copy);
    if (!copy)
        return original;
    *copy = wrapper;
    memo_put(memo, copy);
    return copy;
}

static const void *swap(const char *loader, const void *image, const int *options, unsigned count) {
    struct last_error saved = platform_save_error();
    bool is_wrapper = image && strncmp(image, WRAPPER_MAGIC, strlen(WRAPPER_MAGIC)) == 0;
    const void *chosen = is_wrapper ? choose_wrapper(loader, image, options, count)
                                    : choose(loader, image, SIZE_MAX, options, count);
    platform_restore_error(saved);
    return chosen;
}

/* NULL unless a store has the file's content, and the driver has the loader for memory. */
static const void *swap_file(const char *loader, const char *path, const int *options,
                             unsigned count, const char *sibling, function *real) {
    struct last_error saved = platform_save_error();
    size_t size;
    const void *image = path ? platform_map(path, &size) : NULL;
    const void *stored = choose(loader, image, image ? size : 0, options, count);
    function from_memory = stored == image ? NULL : platform_sibling(*real, sibling);
    if (image)
        platform_unmap(image, size);
    platform_restore_error(saved);
    if (!from_memory)
        return NULL;
    *real = from_memory;
    return stored;
}

typedef int load_data_type(void *module, const void *image);
typedef int load_data_ex_type(void *module, const void *image, unsigned count, int *options,
                              void **values);
typedef int load_library_type(void *library, const void *image, int *options, void **values,
                              unsigned count, void *own_options, void **own_values,
                              unsigned own_count);
typedef int add_to_link_type(void *link, int kind, void *data, size_t size, const char *name,
                             unsigned count, int *options, void **values);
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
    const void *stored = swap_file("cuModuleLoad", path, NULL, 0, "cuModuleLoadData", &real);
    return ((load_data_type *)real)(module, stored ? stored : path);
}

static int load_library_file(function real, void *library, const void *path, int *options,
                             void **values, unsigned count, void *own_options, void **own_values,
                             unsigned own_count) {
    const void *stored =
        swap_file("cuLibraryLoadFromFile", path, options, count, "cuLibraryLoadData", &real);
    return ((load_library_type *)real)(library, stored ? stored : path, options, values, count,
                                       own_options, own_values, own_count);
}

/* A linker takes no stored cubin, so its input is only counted. */
static int add_to_link(function real, void *link, int kind, void *data, size_t size,
                       const char *name, unsigned count, int *options, void **values) {
    struct last_error saved = platform_save_error();
    if (data && recording_is_on())
        recording_note(measure(data, size), PASSAGE_TO_LINKER);
    platform_restore_error(saved);
    return ((add_to_link_type *)real)(link, kind, data, size, name, count, options, values);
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
DEFINE(load_library_file,
       (void *a, const void *b, int *c, void **d, unsigned e, void *f, void **g, unsigned h), a, b,
       c, d, e, f, g, h)
DEFINE(add_to_link,
       (void *a, int b, void *c, size_t d, const char *e, unsigned f, int *g, void **h), a, b, c, d,
       e, f, g, h)
DEFINE(get_address, (const char *a, function *b, int c, uint64_t d), a, b, c, d)
DEFINE(get_address_v2, (const char *a, function *b, int c, uint64_t d, void *e), a, b, c, d, e)

static const struct loader {
    const char *name;
    _Atomic(function) *reals;
    function stand_ins[STAND_INS];
} loaders[] = {
    ROW("cuModuleLoadData", load_data),     ROW("cuModuleLoadFatBinary", load_fatbin),
    ROW("cuModuleLoad", load_file),         ROW("cuModuleLoadDataEx", load_data_ex),
    ROW("cuLibraryLoadData", load_library), ROW("cuLibraryLoadFromFile", load_library_file),
    ROW("cuGetProcAddress", get_address),   ROW("cuGetProcAddress_v2", get_address_v2),
    ROW("cuLinkAddData", add_to_link),      ROW("cuLinkAddData_v2", add_to_link),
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
