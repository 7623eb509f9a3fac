// Thrust picks its kernels by the PTX version that they report, so a patch must keep that.
#include "check.h"

#include <algorithm>
#include <cub/util_device.cuh>
#include <thrust/device_vector.h>
#include <thrust/sort.h>

int main() try {
    std::vector<float> values = make_input();
    std::vector<float> expected = values;
    std::sort(expected.begin(), expected.end());
    double start = milliseconds();
    thrust::device_vector<float> device(values.begin(), values.end());
    thrust::sort(device.begin(), device.end());
    thrust::copy(device.begin(), device.end(), values.begin());
    double elapsed = milliseconds() - start;

    int ptx_version;
    CHECK(cub::PtxVersion(ptx_version));
    return report(values, expected, ptx_version / 10, elapsed);
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
