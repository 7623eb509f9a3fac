/* The caller's callbacks. Use them only on the thread that entered the library. */
#ifndef BASE_MONITOR_H
#define BASE_MONITOR_H

#include "base/error.h"

void monitor_progress(const struct fatbin_callbacks *monitor, struct fatbin_progress progress);
void monitor_message(const struct fatbin_callbacks *monitor, enum fatbin_message_level level,
                     const char *format, ...) PRINTF_LIKE(3);
/* Fails once the caller has cancelled. */
bool monitor_continue(const struct fatbin_callbacks *monitor, struct error *error);

/* The same as a process_request's `watch`, with the callbacks as its context. */
bool monitor_watch(void *monitor, uint64_t resident_bytes);

#endif
