/* Stands in for a driver with an A100 under real programs that generate PTX. It says what reaches
 * its loaders, and runs nothing. The test adds a function that does nothing for each other name. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CAPABILITY_MAJOR = 75,
    CAPABILITY_MINOR = 76,
};

#define GIVES(name, type, value)                                                                   \
    int name(type(*result)) {                                                                      \
        *result = (value);                                                                         \
        return 0;                                                                                  \
    }

GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDeviceGetName, char, 0)
GIVES(cuModuleGetFunction, const char *, "kernel")

int cuDeviceGetAttribute(int *value, int attribute) {
    *value = attribute == CAPABILITY_MAJOR ? 8 : attribute == CAPABILITY_MINOR ? 0 : 32;
    return 0;
}

int cuDeviceComputeCapability(int *major, int *minor) {
    *major = 8;
    *minor = 0;
    return 0;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    *available = *total = (size_t)1 << 32;
    return 0;
}

int cuMemAlloc_v2(void **address, size_t size) {
    *address = calloc(size, 1);
    return 0;
}

int cuMemHostAlloc(void **address, size_t size) __attribute__((alias("cuMemAlloc_v2")));

int cuModuleLoadData(const char **module, const char *image) {
    *module = image;
    printf("loaded %s\n", strncmp(image, "\x50\xED\x55\xBA", 4) == 0 ? "a fatbin" : "text");
    return fflush(stdout);
}

int cuModuleLoadDataEx(const char **module, const char *image)
    __attribute__((alias("cuModuleLoadData")));
