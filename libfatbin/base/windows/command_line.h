#ifndef BASE_WINDOWS_COMMAND_LINE_H
#define BASE_WINDOWS_COMMAND_LINE_H

#include "base/pool.h"

/* The one string that the C library of a child takes apart into exactly these arguments. */
wchar_t *command_line_of(struct pool *pool, const wchar_t *program, const char *const *arguments);

#endif
