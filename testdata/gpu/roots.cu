// Device code for clang to turn into IR. It computes what kernels.cu does, by way of libdevice.
// The squares are whole numbers below 2^24, so a correctly rounded root is exact.
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))

extern "C" int cudaConfigureCall(int, int);
extern "C" __device__ float __nv_sqrtf(float);

extern "C" __global__ void scale(float *values, float factor, float offset) {
    float &value = values[__nvvm_read_ptx_sreg_tid_x()];
    value = __nv_sqrtf(value * value) * factor + offset;
}
