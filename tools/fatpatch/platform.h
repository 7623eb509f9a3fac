/* Signals, terminals, the shell and time: all that the tool needs from the system. */
#ifndef FATPATCH_PLATFORM_H
#define FATPATCH_PLATFORM_H

#include "console.h"

#include <stdbool.h>
#include <stdio.h>

/* Returns the arguments as the library takes them, or NULL if memory ran out. */
char **platform_start(char **argv);
bool platform_interrupted(void);

/* 0 unless the stream is a terminal that can redraw a line. */
int platform_columns(FILE *stream);
/* These two are for such a terminal. The second replaces the line that the cursor is on. */
void platform_print_coloured(FILE *stream, enum colour colour, const char *text);
void platform_redraw(FILE *stream, const char *text, int length);

/* As one argument for the system's shell. */
void platform_print_quoted(FILE *stream, const char *text);

double platform_seconds(void);

/* Runs the command with the store's library loaded, and ends with its status. It returns only to
 * say why it could not. */
void platform_run(const char *store, const char *const *command, char *mistake, size_t size);

/* Such a library may hand over another build's code, so the command runs without it. */
#define RUN_OUTDATED_WARNING                                                                       \
    "fatpatch: the store %s is not used, since its library is from an earlier fatpatch; run "      \
    "'fatpatch add-arch' again, which replaces that\n"

#endif
