/* Stands in for an H100's driver, a CUDA runtime and the driver's compiler, so that the flow of
 * gpu-check can be tested. It has only documented functions, and works out the kernels' results
 * on the CPU. STAND_IN names a way in which it behaves otherwise. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    INVALID_IMAGE = 200,
    NO_BINARY = 209,
    MAJOR = 75,
    PTX = 1,
    CUBIN = 2,
    ARCH = 90
};
enum {
    PTX_VERSION = 5,
    COMPRESSED = 0xA000,
    MOST_MODULES = 16
};

static bool used_jit;

static bool is(const char *variable, const char *value) {
    const char *actual = getenv(variable);
    return actual && strcmp(actual, value) == 0;
}

static uint64_t field(const char *at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

#define SUCCEEDS(name)                                                                             \
    int name(void) {                                                                               \
        return 0;                                                                                  \
    }
#define GIVES(name, type, value)                                                                   \
    int name(type(*result)) {                                                                      \
        *result = (value);                                                                         \
        return 0;                                                                                  \
    }

SUCCEEDS(cuInit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuModuleUnload)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaInitModule)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaPushCallConfiguration)
SUCCEEDS(__cudaPopCallConfiguration)
GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDevicePrimaryCtxRetain, void *, &used_jit)

int cuGetErrorName(int status, const char **name) {
    *name = status == NO_BINARY ? "CUDA_ERROR_NO_BINARY_FOR_GPU" : "CUDA_ERROR_OF_THE_STAND_IN";
    return 0;
}

int cuDeviceGetName(char *name, int size) {
    snprintf(name, (size_t)size, "Stand-in");
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
    *value = attribute == MAJOR ? ARCH / 10 : 0;
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute) {
    *value = attribute == PTX_VERSION ? 50 : 0;
    return 0;
}

static bool is_sound(const char *entry) {
    const char *elf = entry + field(entry + 4, 4);
    if (field(entry + 40, 8) & COMPRESSED)
        return true;
    return memcmp(elf, "\177ELF", 4) == 0 && elf[8] <= 8 && elf[elf[8] == 8 ? 49 : 48] == ARCH;
}

static int load(const char *image) {
    const char *end = image + 16 + field(image + 8, 8);
    const char *cubin = NULL;
    const char *ptx = NULL;
    for (const char *entry = image + 16; entry < end;
         entry += field(entry + 4, 4) + field(entry + 8, 8)) {
        if (field(entry, 2) == CUBIN && field(entry + 28, 4) == ARCH)
            cubin = entry;
        if (field(entry, 2) == PTX && field(entry + 28, 4) < ARCH)
            ptx = entry;
    }
    used_jit = false;
    if (cubin && is_sound(cubin) && !is("CUDA_FORCE_PTX_JIT", "1"))
        return 0;
    if (cubin && !is_sound(cubin) && !is("STAND_IN", "falls-back"))
        return INVALID_IMAGE;
    if (!ptx || is("CUDA_DISABLE_PTX_JIT", "1"))
        return NO_BINARY;
    for (uint64_t i = 0; i < field(ptx + 4, 4) + field(ptx + 8, 8); i++)
        (void)*(const volatile char *)(ptx + i);
    used_jit = true;
    return 0;
}

int cuModuleLoadData(const void **module, const char *image) {
    *module = image;
    return load(image);
}

int cuModuleLoadFatBinary(const void **module, const char *image) {
    *module = image;
    return load(image);
}

int cuModuleGetFunction(const char **function, void *module, const char *name) {
    *function = strcmp(name, "k") == 0 ? "k" : "scale";
    return module ? 0 : INVALID_IMAGE;
}

int cuMemAlloc_v2(void **address, size_t size) {
    *address = malloc(size);
    return 0;
}

int cudaMemcpy(void *to, const void *from, size_t size) {
    memcpy(to, from, size);
    return 0;
}

int cudaMalloc(void **address, size_t size) __attribute__((alias("cuMemAlloc_v2")));
int cuMemcpyHtoD_v2(void *to, const void *from, size_t size) __attribute__((alias("cudaMemcpy")));
int cuMemcpyDtoH_v2(void *to, const void *from, size_t size) __attribute__((alias("cudaMemcpy")));

static int larger(int left, int right) {
    return left > right ? left : right;
}

static int compute(const char *name, void **arguments) {
    bool is_wrong = is("STAND_IN", "wrong-cubins") && !used_jit;
    int *p = *(int **)arguments[0];
    float *values = *(float **)arguments[0];
    if (is("STAND_IN", "hangs"))
        pause();
    if (strcmp(name, "k") == 0) {
        p[3] = larger(larger(is_wrong ? p[0] : -p[0], p[1]), p[2]);
    } else if (strstr(name, "look_up")) {
        p[0] += 100 + strstr(name, "look_up")[7] - '0';
    } else {
        for (int i = 0; i < 256; i++)
            values[i] =
                values[i] * *(float *)arguments[1] + *(float *)arguments[2] + (float)is_wrong;
    }
    return 0;
}

struct size {
    unsigned x, y, z;
};

int cuLaunchKernel(const char *name, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   void *stream, void **arguments) {
    (void)grid_x, (void)grid_y, (void)grid_z, (void)block_x, (void)block_y, (void)block_z;
    (void)shared, (void)stream;
    return compute(name, arguments);
}

static struct { const char *image, *host, *name; } modules[MOST_MODULES];
static size_t module_count;

void *__cudaRegisterFatBinary(const char *const *wrapper) {
    modules[module_count].image = wrapper[1];
    return &modules[module_count++];
}

void __cudaRegisterFunction(void *module, const char *host, const char *name) {
    (void)module;
    modules[module_count - 1].host = host;
    modules[module_count - 1].name = name;
}

int cudaLaunchKernel(const char *host, struct size grid, struct size block, void **arguments) {
    const char *name = "";
    (void)grid, (void)block;
    for (size_t i = 0; i < module_count; i++) {
        if (modules[i].host == host)
            name = modules[i].name;
        else if (!is("CUDA_MODULE_LOADING", "EAGER"))
            continue;
        int status = load(modules[i].image);
        if (status)
            return status;
    }
    return compute(name, arguments);
}

int cudaFuncGetAttributes(int *attributes) {
    attributes[8] = 50;
    return 0;
}

/* The compiler is the ptxas that STAND_IN_PTXAS names, and it works in the current directory. */
int nvPTXCompilerCreate(void **handle, size_t size, const char *text) {
    FILE *file = fopen("stand-in.ptx", "w");
    *handle = NULL;
    if (!file)
        return 1;
    fwrite(text, 1, size, file);
    return fclose(file);
}

static char compiled[1 << 22];
static size_t compiled_size;

int nvPTXCompilerCompile(void *handle, int count, const char *const *options) {
    char command[1024] = "$STAND_IN_PTXAS stand-in.ptx -o stand-in.cubin";
    (void)handle;
    for (int i = 0; i < count; i++)
        snprintf(command + strlen(command), sizeof command - strlen(command), " %s", options[i]);
    FILE *file = system(command) ? NULL : fopen("stand-in.cubin", "rb"); /* NOLINT(cert-env33-c) */
    if (!file)
        return 1;
    compiled_size = fread(compiled, 1, sizeof compiled, file);
    return fclose(file);
}

int nvPTXCompilerGetCompiledProgramSize(void *handle, size_t *size) {
    (void)handle;
    *size = compiled_size;
    return 0;
}

int nvPTXCompilerGetCompiledProgram(void *handle, char *room) {
    (void)handle;
    memcpy(room, compiled, compiled_size);
    return 0;
}
