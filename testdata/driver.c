/* Stands in for the driver's loaders, and prints what each is handed. */
#include "driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In one call, since threads share the stream. */
static int print_image(const void *image) {
    if (strncmp(image, "\xB1\x43\x62\x46", 4) == 0)
        image = ((const void *const *)image)[1];
    const unsigned char *bytes = image;
    unsigned long long size = 0;
    int is_fatbin = bytes[0] == 0x50 && bytes[1] == 0xED;
    if (is_fatbin)
        memcpy(&size, bytes + 8, sizeof size);
    size = is_fatbin ? size + 16 : strlen(image);
    char *digits = calloc(size + 1, 2);
    for (unsigned long long i = 0; i < 2 * size; i++)
        digits[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    printf("%s %s\n", is_fatbin ? "bare" : "text", digits);
    free(digits);
    return 0;
}

int cuModuleLoad(void **module, const char *path) {
    *module = NULL;
    printf("path %s\n", path);
    return 0;
}

int cuModuleLoadData(void **module, const void *image) {
    *module = NULL;
    return print_image(image);
}

int cuModuleLoadFatBinary(void **module, const void *image) {
    *module = NULL;
    return print_image(image);
}

/* These two fail unless their other arguments arrive. */
int cuModuleLoadDataEx(void **module, const void *image, unsigned count, const int *options,
                       void **values) {
    *module = NULL;
    return count != 1 || !options || *values != module || print_image(image);
}

int cuLibraryLoadData(void **library, const void *image, const int *options, void **values,
                      unsigned count, const int *own_options, void **own_values,
                      unsigned own_count) {
    return own_options != options || own_values != values || own_count != 7 ||
           cuModuleLoadDataEx(library, image, count, options, values);
}

int cuLibraryLoadFromFile(void **library, const char *path, const int *options, void **values,
                          unsigned count, const int *own_options, void **own_values,
                          unsigned own_count) {
    return own_options != options || own_values != values || own_count != 7 || count != 1 ||
           cuModuleLoad(library, path);
}

int cuGetProcAddress(const char *name, function *found, int version, unsigned long long flags) {
    static const struct {
        const char *name;
        function address;
    } rows[] = {
        {"cuModuleLoad", (function)cuModuleLoad},
        {"cuModuleLoadData", (function)cuModuleLoadData},
        {"cuModuleLoadFatBinary", (function)cuModuleLoadFatBinary},
        {"cuModuleLoadDataEx", (function)cuModuleLoadDataEx},
        {"cuLibraryLoadData", (function)cuLibraryLoadData},
        {"cuLibraryLoadFromFile", (function)cuLibraryLoadFromFile},
    };
    *found = version >= 12000 ? (function)cuGetProcAddress_v2 : (function)cuGetProcAddress;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        *found = strcmp(name, rows[i].name) == 0 ? rows[i].address : *found;
    return flags != 0;
}

int cuGetProcAddress_v2(const char *name, function *found, int version, unsigned long long flags,
                        int *status) {
    *status = 0;
    return cuGetProcAddress(name, found, version, flags);
}
