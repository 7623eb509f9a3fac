/* A function that can fail returns false or NULL and fills the error that it was given. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "fatbin.h"

#define PRINTF_LIKE(format_index)                                                                  \
    __attribute__((format(__printf__, format_index, (format_index) + 1)))

struct error {
    enum fatbin_status status;
    char message[2048];
};

void error_set(struct error *error, enum fatbin_status status, const char *format, ...)
    PRINTF_LIKE(3);

/* Puts "context: " before the message. */
void error_add_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Cuts "what: cause; remedy" at the semicolon, for a caller that knows a better remedy. */
void error_drop_remedy(struct error *error);

/* For a fault found in what we wrote, which is ours and not the input's. Returns false. */
bool error_blame_output(struct error *error);

/* Whether the input is at fault, and not the machine or the user. */
static inline bool error_is_the_inputs(const struct error *error) {
    return error->status == FATBIN_ERROR_DAMAGED || error->status == FATBIN_ERROR_UNSUPPORTED;
}

/* Macros, so that static analysis sees the false. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
#define FAIL_IN(error, ...) (error_add_context(error, __VA_ARGS__), false)
#define FAIL_DAMAGED(error, ...) FAIL(error, FATBIN_ERROR_DAMAGED, __VA_ARGS__)
#define FAIL_NO_MEMORY(error) FAIL(error, FATBIN_ERROR_SYSTEM, "out of memory")

#endif
