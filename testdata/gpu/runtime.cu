// Host code only. It registers the module of wrapper.S as the nvcc of CUDA 10.1 and 11 does, so
// that it needs their libcudart and no more of those toolkits.
#include "check.h"

struct Size {
    unsigned x, y, z;
};

// The start of cudaFuncAttributes, and room for what later releases add.
struct Attributes {
    size_t shared, constant, local;
    int threads, registers, ptx_version, rest[64];
};

enum {
    TO_DEVICE = 1,
    TO_HOST = 2
};

extern "C" {
extern char wrapper[];
void **__cudaRegisterFatBinary(void *);
void __cudaRegisterFatBinaryEnd(void **);
void __cudaRegisterFunction(void **, const char *, const char *, const char *, int, void *, void *,
                            void *, void *, int *);
int cudaMalloc(void **, size_t);
int cudaMemcpy(void *, const void *, size_t, int);
int cudaLaunchKernel(const void *, Size, Size, void **, size_t, void *);
int cudaFuncGetAttributes(Attributes *, const void *);
}

// The runtime knows a kernel by an address on the host.
static const char scale[] = "scale";

int main() {
    void **module = __cudaRegisterFatBinary(wrapper);
    __cudaRegisterFunction(module, scale, scale, scale, -1, nullptr, nullptr, nullptr, nullptr,
                           nullptr);
    __cudaRegisterFatBinaryEnd(module);

    std::vector<float> values = make_input();
    double start = milliseconds();
    void *device;
    float factor = 3;
    float offset = 1;
    void *arguments[] = {&device, &factor, &offset};
    CHECK(cudaMalloc(&device, count * sizeof(float)));
    CHECK(cudaMemcpy(device, values.data(), count * sizeof(float), TO_DEVICE));
    CHECK(cudaLaunchKernel(scale, {1, 1, 1}, {count, 1, 1}, arguments, 0, nullptr));
    CHECK(cudaMemcpy(values.data(), device, count * sizeof(float), TO_HOST));
    double elapsed = milliseconds() - start;

    Attributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, scale));
    return report(values, scaled_input(), attributes.ptx_version, elapsed);
}
