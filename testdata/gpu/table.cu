// One of several modules of a library. A table makes its PTX long, yet quick to compile.
#define PASTE(name, number) name##number
#define JOIN(name, number) PASTE(name, number)
#define OWN(name) JOIN(name, NUMBER)

constexpr int length = 1 << 16;

struct OWN(Table) {
    unsigned char bytes[length];
    constexpr OWN(Table)() : bytes() {
        for (int i = 0; i < length; i++)
            bytes[i] = 100 + NUMBER + i % 100;
    }
};

__device__ OWN(Table) OWN(table) = OWN(Table)();

__global__ void OWN(look_up)(int *value) {
    *value = OWN(table).bytes[*value];
}

// Gives 0 if the kernel ran and was right.
extern "C" int OWN(launch)() {
    int value = 7;
    int *device;
    if (cudaError_t status = cudaMalloc(&device, sizeof value))
        return status;
    cudaMemcpy(device, &value, sizeof value, cudaMemcpyHostToDevice);
    OWN(look_up)<<<1, 1>>>(device);
    cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);
    if (cudaError_t status = cudaGetLastError())
        return status;
    return value == 107 + NUMBER ? 0 : -1;
}
