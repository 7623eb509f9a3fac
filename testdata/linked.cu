// One half of a device link: the kernel or, with CALLEE, the function that it calls.
#ifndef KERNEL
#define KERNEL scale
#endif
#define JOIN(first, second) first##second
#define FUNCTION_OF(kernel) JOIN(kernel, _one)

__device__ float FUNCTION_OF(KERNEL)(float value, float factor, float offset);

#ifdef CALLEE
__device__ float FUNCTION_OF(KERNEL)(float value, float factor, float offset) {
    return value * factor + offset;
}
#else
extern "C" __global__ void KERNEL(float *values, float factor, float offset) {
    values[threadIdx.x] = FUNCTION_OF(KERNEL)(values[threadIdx.x], factor, offset);
}
#endif

#ifdef NESTED
// A launch from the device makes cudadevrt a member.
extern "C" __global__ void nested(float *values) {
    KERNEL<<<1, 1>>>(values, 2, 1);
}
#endif

#ifdef RIVAL
// With RIVAL 1, a definition that the linker prefers to the one that RIVAL 0 has and calls.
template <int> __device__ __noinline__ int rival(int value) {
    return value + 1;
}
#if RIVAL
template <> __device__ __noinline__ int rival<0>(int value) {
    return value + 2;
}
#else
extern "C" __global__ void calls_rival(int *values) {
    values[0] = rival<0>(values[0]);
}
#endif
#endif
