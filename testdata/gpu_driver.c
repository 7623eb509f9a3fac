/* Stands in for a driver with an RTX 5090. It loads a fatbin that has a cubin for sm_120, or one
 * with PTX while JIT is allowed. FAULT names what goes wrong, and a fault of one module hits those
 * of FAULTY_SIZE bytes. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    NO_DEVICE = 100,
    INVALID_IMAGE = 200,
    NO_BINARY = 209,
    NOT_FOUND = 500,
    LAUNCH_FAILED = 719,
    REGISTERS = 4,
    PTX_VERSION = 5,
};

static bool is_spoilt, is_hit, used_jit;

static bool is(const char *variable, const char *value) {
    const char *actual = getenv(variable);
    return actual && strcmp(actual, value) == 0;
}

static bool hits(const char *fault) {
    return is_hit && is("FAULT", fault);
}

int cuInit(void) {
    if (is("FAULT", "crash-at-start"))
        abort();
    return is("FAULT", "no-device") ? NO_DEVICE : 0;
}

int cuDriverGetVersion(int *version) {
    *version = 13010;
    return 0;
}

int cuGetErrorName(int status, const char **name) {
    *name = status == NO_BINARY ? "CUDA_ERROR_NO_BINARY_FOR_GPU" : "CUDA_ERROR_OF_THE_STAND_IN";
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device) {
    return *device = 0;
}

int cuDeviceGetName(char *name, int size) {
    snprintf(name, (size_t)size, "Stand-in \033[2J5090");
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
    *value = attribute == 75 ? 12 : 0;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context) {
    *context = &is_spoilt;
    return 0;
}

int cuCtxSetCurrent(void) {
    return 0;
}

int cuCtxSynchronize(void) {
    return is_spoilt ? LAUNCH_FAILED : 0;
}

static uint64_t field(const char *at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

int cuModuleLoadData(void **module, const char *image) {
    const char *end = image + 16 + field(image + 8, 8);
    bool has_cubin = false;
    char size[24];
    for (const char *entry = image + 16; entry < end;
         entry += field(entry + 4, 4) + field(entry + 8, 8))
        has_cubin |= field(entry, 2) == 2 && field(entry + 28, 4) == 120;
    snprintf(size, sizeof size, "%td", end - image);
    *module = &is_hit;
    is_hit = is("FAULTY_SIZE", size);
    used_jit = !has_cubin;
    is_spoilt |= hits("spoil");
    if (hits("crash"))
        abort();
    if (hits("exit"))
        exit(0);
    if (hits("hang"))
        pause();
    if (is_spoilt || !is("CUDA_MODULE_LOADING", "EAGER"))
        return LAUNCH_FAILED;
    if (used_jit && (is("CUDA_DISABLE_PTX_JIT", "1") || is("FAULT", "no-jit")))
        return NO_BINARY;
    return hits("refuse") || is("FAULT", "refuse-all") ? INVALID_IMAGE : 0;
}

int cuModuleUnload(void) {
    return 0;
}

int cuModuleGetFunction(void **function, void *module) {
    *function = module;
    return hits("no-kernel") ? NOT_FOUND : 0;
}

int cuFuncGetAttribute(int *value, int attribute) {
    *value = 10 * attribute + (attribute == REGISTERS && hits("registers")) +
             (attribute == PTX_VERSION && hits("ptx-version"));
    return 0;
}
