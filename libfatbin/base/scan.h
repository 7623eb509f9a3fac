/* Finds candidates in a large stretch of bytes, many at a time. */
#ifndef BASE_SCAN_H
#define BASE_SCAN_H

#include "base/bytes.h"

/* A byte with `value` under `mask`, and `distance` after it one from `lowest` to `lowest + spread`,
 * counted modulo 256. */
struct byte_pair {
    uint8_t mask;
    uint8_t value;
    uint8_t distance;
    uint8_t lowest;
    uint8_t spread;
};

/* Offset of the first pair at or after `from`; the size of `bytes` if there is none. */
size_t scan_find(struct bytes bytes, size_t from, struct byte_pair pair);
/* The same with only the instructions that every processor has. */
size_t scan_find_portably(struct bytes bytes, size_t from, struct byte_pair pair);

#endif
