/* Signals, terminals and time: all that the tool needs from the system. */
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

/* Has standard input give its bytes with no change of line ends. */
void platform_read_bytes_as_they_are(void);
/* Whether there is someone to answer a question. */
bool platform_can_ask(void);
/* Reads a line of the answer. False at the end of the input, or after an interrupt. */
bool platform_read_line(char *line, int size);

double platform_seconds(void);

/* A command to run with a store's library. */
struct launch {
    const char *store;
    const char *const *command;
    const char *const *variables[2]; /* Lists of more of them, as "NAME=VALUE"; or NULL. */
    char *mistake;                   /* This says why it could not be started. */
    size_t mistake_size;
    bool keeps_output_clear; /* Its standard output goes to our standard error. */
    intptr_t child;
};

/* It ends with the command's status, and returns only if that could not be started. */
void platform_run(struct launch *launch);
/* These do the same in steps. The first gives the child's number, or 0. The second gives how it
 * ended, and the third ends this program in that way. */
uint32_t platform_spawn(struct launch *launch);
int platform_wait(const struct launch *launch);
_Noreturn void platform_end_as(int ending);

/* Such a library may hand over another build's code, so the command runs without it. */
#define RUN_OUTDATED_WARNING                                                                       \
    "fatpatch: the store %s is not used, since its library is from an earlier fatpatch; run "      \
    "'fatpatch add-arch' again, which replaces that\n"

#endif
