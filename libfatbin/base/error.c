#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, enum fatbin_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void error_add_context(struct error *error, const char *format, ...) {
    /* Bounded, so that a long name cannot push the cause out. */
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    struct error cause = *error;
    error_set(error, cause.status, "%s: %s", context, cause.message);
}

void error_drop_remedy(struct error *error) {
    char *cause = strrchr(error->message, ':');
    if (cause)
        cause[strcspn(cause, ";")] = 0;
}

bool error_blame_output(struct error *error) {
    if (error->status == FATBIN_ERROR_SYSTEM || error->status == FATBIN_ERROR_CANCELLED)
        return false;
    error->status = FATBIN_ERROR_VERIFY;
    return FAIL_IN(error,
                   "the patched copy failed its check and was discarded; please report this");
}
