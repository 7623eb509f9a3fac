/* A function that can fail returns false or NULL and fills the error that it was given. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "fatbin.h"

#define PRINTF_LIKE(format_index)                                                                  \
    __attribute__((format(__printf__, format_index, (format_index) + 1)))

struct error {
    enum fatbin_status status;
    char cause[1536];
    char remedy[512]; /* Empty where there is none to give. */
};

struct error_message {
    char text[sizeof(struct error)];
};

/* "cause; remedy" */
struct error_message error_message(const struct error *error);

void error_set(struct error *error, enum fatbin_status status, const char *format, ...)
    PRINTF_LIKE(3);

/* Takes the place of any earlier remedy. */
void error_set_remedy(struct error *error, const char *format, ...) PRINTF_LIKE(2);
/* Puts "context: " before the cause. */
void error_add_context(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* For a fault found in what we wrote, which is ours and not the input's. Returns false. */
bool error_blame_output(struct error *error);

/* Whether the input is at fault, and not the machine or the user. */
static inline bool error_is_the_inputs(const struct error *error) {
    return error->status == FATBIN_ERROR_DAMAGED || error->status == FATBIN_ERROR_UNSUPPORTED;
}

/* Macros, so that static analysis sees the false. */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
#define FAIL_WITH(error, status, remedy, ...)                                                      \
    (error_set(error, status, __VA_ARGS__), error_set_remedy(error, "%s", remedy), false)
#define FAIL_ADVISING(error, ...) (error_set_remedy(error, __VA_ARGS__), false)
#define FAIL_IN(error, ...) (error_add_context(error, __VA_ARGS__), false)
#define FAIL_DAMAGED(error, ...) FAIL(error, FATBIN_ERROR_DAMAGED, __VA_ARGS__)
#define NO_MEMORY "out of memory"
#define FAIL_NO_MEMORY(error) FAIL(error, FATBIN_ERROR_SYSTEM, NO_MEMORY)

#endif
