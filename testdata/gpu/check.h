// Each program prints "result HASH ptx VERSION" and "milliseconds TIME", or fails.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int count = 256;

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int status = int(call)) {                                                              \
            std::fprintf(stderr, "%s gave %d\n", #call, status);                                   \
            std::exit(1);                                                                          \
        }                                                                                          \
    } while (0)

inline double milliseconds() {
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::milli>(now).count();
}

// The numbers below `count`, shuffled.
inline std::vector<float> make_input() {
    std::vector<float> values(count);
    for (int i = 0; i < count; i++)
        values[i] = float(i * 77 % count);
    return values;
}

inline std::vector<float> scaled_input() {
    std::vector<float> values = make_input();
    for (float &value : values)
        value = value * 3 + 1;
    return values;
}

inline int report(const std::vector<float> &got, const std::vector<float> &expected,
                  int ptx_version, double elapsed) {
    CHECK(got != expected);
    unsigned hash = 0;
    for (float value : got)
        hash = hash * 31 + unsigned(value);
    std::printf("result %08x ptx %d\nmilliseconds %.1f\n", hash, ptx_version, elapsed);
    return 0;
}
