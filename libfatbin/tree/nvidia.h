#ifndef TREE_NVIDIA_H
#define TREE_NVIDIA_H

#include <stdbool.h>

/* Whether the path names one of NVIDIA's own libraries, whose licence forbids changing them. Knows
 * the names that auditwheel and delvewheel give them too. */
bool nvidia_owns(const char *path);

/* Whether it is one that only a profiler loads, so that a program runs without it. */
bool nvidia_is_for_profiling(const char *path);

/* Whether the path names this library of NVIDIA's, such as "cudnn", in any version. */
bool nvidia_library_is(const char *path, const char *stem);

#endif
