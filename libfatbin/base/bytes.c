#include "base/bytes.h"

typedef uint8_t lanes __attribute__((vector_size(16)));

size_t bytes_find_pair_portably(struct bytes bytes, size_t from, struct byte_pair pair) {
    for (; range_fits(bytes.size, from, sizeof(lanes) + pair.distance); from += sizeof(lanes)) {
        lanes first;
        lanes second;
        uint64_t halves[2];
        memcpy(&first, bytes.data + from, sizeof first);
        memcpy(&second, bytes.data + from + pair.distance, sizeof second);
        lanes hits =
            (lanes)(((first & pair.mask) == pair.value) & (second - pair.lowest <= pair.spread));
        memcpy(halves, &hits, sizeof halves);
        if (halves[0])
            return from + (size_t)__builtin_ctzll(halves[0]) / 8;
        if (halves[1])
            return from + 8 + (size_t)__builtin_ctzll(halves[1]) / 8;
    }
    for (; range_fits(bytes.size, from, 1U + pair.distance); from++) {
        if ((bytes.data[from] & pair.mask) == pair.value &&
            (uint8_t)(bytes.data[from + pair.distance] - pair.lowest) <= pair.spread)
            return from;
    }
    return bytes.size;
}

/* MinGW does not align the stack for AVX. */
#if defined(__x86_64__) && !defined(_WIN32)
#include <immintrin.h>

typedef uint8_t wide_lanes __attribute__((vector_size(32)));

__attribute__((target("avx2"))) static size_t find_with_avx2(struct bytes bytes, size_t from,
                                                             struct byte_pair pair) {
    size_t end = bytes.size - MIN(bytes.size, sizeof(wide_lanes) + pair.distance);
#pragma GCC unroll 4
    for (; from < end; from += sizeof(wide_lanes)) {
        wide_lanes first;
        wide_lanes second;
        memcpy(&first, bytes.data + from, sizeof first);
        memcpy(&second, bytes.data + from + pair.distance, sizeof second);
        unsigned hits = (unsigned)_mm256_movemask_epi8(
            (__m256i)(((first & pair.mask) == pair.value) & (second - pair.lowest <= pair.spread)));
        if (hits)
            return from + (size_t)__builtin_ctz(hits);
    }
    return bytes_find_pair_portably(bytes, from, pair);
}

size_t bytes_find_pair(struct bytes bytes, size_t from, struct byte_pair pair) {
    return (__builtin_cpu_supports("avx2") ? find_with_avx2 : bytes_find_pair_portably)(bytes, from,
                                                                                        pair);
}
#else
size_t bytes_find_pair(struct bytes bytes, size_t from, struct byte_pair pair) {
    return bytes_find_pair_portably(bytes, from, pair);
}
#endif

size_t bytes_find(struct bytes haystack, size_t from, struct bytes needle) {
    size_t last = MIN(needle.size - 1, UINT8_MAX);
    struct byte_pair ends = {UINT8_MAX, needle.data[0], (uint8_t)last, needle.data[last], 0};
    while ((from = bytes_find_pair(haystack, from, ends)) < haystack.size &&
           !bytes_start_with(bytes_from(haystack, from), needle))
        from++;
    return from;
}
