// Host code only: it loads the containers of blobs.S through the driver's interface.
#include "check.h"

#include <cuda.h>

extern "C" __attribute__((visibility("hidden"))) const char first_blob[], second_blob[];

int main() {
    std::vector<float> values = make_input();
    double start = milliseconds();
    CUdevice gpu;
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&gpu, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, gpu));
    CHECK(cuCtxSetCurrent(context));

    CUmodule module;
    CUfunction scale;
    CHECK(cuModuleLoadFatBinary(&module, second_blob));
    CHECK(cuModuleLoadData(&module, first_blob));
    CHECK(cuModuleGetFunction(&scale, module, "scale"));
    CUdeviceptr device;
    float factor = 3;
    float offset = 1;
    void *arguments[] = {&device, &factor, &offset};
    CHECK(cuMemAlloc(&device, count * sizeof(float)));
    CHECK(cuMemcpyHtoD(device, values.data(), count * sizeof(float)));
    CHECK(cuLaunchKernel(scale, 1, 1, 1, count, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuMemcpyDtoH(values.data(), device, count * sizeof(float)));
    double elapsed = milliseconds() - start;

    int ptx_version;
    CHECK(cuFuncGetAttribute(&ptx_version, CU_FUNC_ATTRIBUTE_PTX_VERSION, scale));
    return report(values, scaled_input(), ptx_version, elapsed);
}
