#ifdef LINKED
#include "../linked.cu"
#else
#include "../kernels.cu"
#endif
#include "check.h"

int main() {
    std::vector<float> values = make_input();
    double start = milliseconds();
    float *device;
    CHECK(cudaMalloc(&device, count * sizeof(float)));
    CHECK(cudaMemcpy(device, values.data(), count * sizeof(float), cudaMemcpyHostToDevice));
    scale<<<1, count>>>(device, 3, 1);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(values.data(), device, count * sizeof(float), cudaMemcpyDeviceToHost));
    double elapsed = milliseconds() - start;

    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, scale));
    return report(values, scaled_input(), attributes.ptxVersion, elapsed);
}
