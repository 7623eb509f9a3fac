#ifndef PACKAGE_NVIDIA_H
#define PACKAGE_NVIDIA_H

#include <stdbool.h>

/* Whether the path names one of NVIDIA's own libraries, whose licence forbids changing them. Knows
 * the names that auditwheel and delvewheel give them too. */
bool nvidia_owns(const char *path);

#endif
