// Uses no header, so that clang builds it without a toolkit that it knows.
#ifdef __clang__
#define __global__ __attribute__((global))
#define THREAD __nvvm_read_ptx_sreg_tid_x()
extern "C" int cudaConfigureCall(int, int);
#else
#define THREAD threadIdx.x
#endif

#ifndef KERNEL
#define KERNEL scale
#endif

extern "C" __global__ void KERNEL(float *values, float factor, float offset) {
    values[THREAD] = values[THREAD] * factor + offset;
}
