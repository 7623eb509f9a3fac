/* The files that a loader preloads from a store. It puts its name for the processor in place of
 * $PLATFORM, so one path gives a 64-bit program the library, and a 32-bit one an empty library. */
#ifndef SIDECAR_PRELOAD_H
#define SIDECAR_PRELOAD_H

#include "sidecar/activation_file.h"

/* This follows the store's path. */
#define PRELOAD_PATH(platform) "/" SIDECAR_PRELOAD_DIRECTORY "/" platform "/" SIDECAR_PRELOAD_NAME

/* Adds those that go with the library. Windows has none. */
bool preload_list(struct pool *pool, const struct sidecar *sidecar,
                  const struct sidecar_library *library, activation_list *files,
                  struct error *error);

#endif
