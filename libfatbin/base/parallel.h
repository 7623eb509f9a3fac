#ifndef BASE_PARALLEL_H
#define BASE_PARALLEL_H

#include "base/error.h"

/* Runs `task` for each index below `count`, on up to `threads` threads. The caller's is among
 * them, and takes index 0. After a failure no further task starts, and the error is that of the
 * lowest failed index. */
bool parallel_for(size_t count, unsigned threads,
                  bool (*task)(void *context, size_t index, struct error *error), void *context,
                  struct error *error);

/* The same, but lets the caller cancel on the way. Call it on the thread that entered the library.
 */
bool parallel_for_monitored(size_t count, unsigned threads,
                            bool (*task)(void *context, size_t index, struct error *error),
                            void *context, const struct fatbin_callbacks *monitor,
                            struct error *error);

/* Has the caller's thread `use` each index in order, once one of the `threads` has run `prepare`
 * for it. They go on ahead meanwhile. A failure of `use` ends it. */
bool parallel_ahead(size_t count, unsigned threads, void (*prepare)(void *context, size_t index),
                    bool (*use)(void *context, size_t index, struct error *error), void *context,
                    struct error *error);

#endif
