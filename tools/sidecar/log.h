/* What the sidecar library tells a user who has asked. */
#ifndef SIDECAR_LOG_H
#define SIDECAR_LOG_H

#include "platform.h"

/* What became of a module. Of several reasons to pass it on, the later one is told. */
enum fate {
    FATE_NOT_STORED,
    FATE_DAMAGED,
    FATE_OLD_DRIVER,
    FATE_JIT_OPTION,
    FATE_SERVED,
    FATE_COUNT,
};

extern const char *const fate_words[FATE_COUNT];

/* One line on stderr, if FATPATCH_SIDECAR_LOG is set. */
void log_line(const char *format, ...) __attribute__((format(__printf__, 1, 2)));

bool log_wants_summary(void);
/* The count may be negative, to take an earlier one back. */
void log_count(enum fate fate, long count);
/* At the end of the process. */
void log_summary(void);

#endif
