// Each kind of name that nvcc makes up for a build, and each place where a cubin refers to a name.
#include <stdio.h>

namespace {
__constant__ float factors[4] = {1, 2, 3, 4};
__device__ int offset = 3;

__device__ __noinline__ float scaled(float value) {
    return value * factors[1];
}

__device__ __noinline__ float shifted(float value) {
    return value + offset;
}

__device__ float (*steps[2])(float) = {scaled, shifted};

__global__ void choose(float value, int step) {
    __shared__ float values[32];
    values[threadIdx.x] = value;
    __syncthreads();
    printf("%g\n", steps[step](values[step]));
}
} // namespace

static __global__ void shift(float value) {
    printf("%g\n", shifted(value));
}

int main() {
    choose<<<1, 2>>>(5, 0);
    shift<<<1, 1>>>(5);
    return cudaGetLastError() || cudaDeviceSynchronize();
}
