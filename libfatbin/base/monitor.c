#include "base/monitor.h"

#include <stdarg.h>
#include <stdio.h>

void monitor_progress(const struct fatbin_callbacks *monitor, struct fatbin_progress progress) {
    if (monitor->progress)
        monitor->progress(monitor->context, &progress);
}

void monitor_message(const struct fatbin_callbacks *monitor, enum fatbin_message_level level,
                     const char *format, ...) {
    if (!monitor->message)
        return;
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    monitor->message(monitor->context, level, text);
}

bool monitor_continue(const struct fatbin_callbacks *monitor, struct error *error) {
    if (monitor->cancelled && monitor->cancelled(monitor->context))
        return FAIL(error, FATBIN_ERROR_CANCELLED, "interrupted");
    return true;
}

bool monitor_watch(void *monitor, uint64_t resident_bytes) {
    (void)resident_bytes;
    struct error ignored;
    return monitor_continue(monitor, &ignored);
}
