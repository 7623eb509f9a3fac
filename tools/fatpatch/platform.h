/* Signals, terminals and time: all that the tool needs from the system. */
#ifndef FATPATCH_PLATFORM_H
#define FATPATCH_PLATFORM_H

#include <stdbool.h>
#include <stdio.h>

void platform_start(void);
bool platform_interrupted(void);

/* 0 unless the stream is a terminal that can redraw a line. */
int platform_columns(FILE *stream);
double platform_seconds(void);

#endif
