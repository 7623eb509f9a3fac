/* Chooses which of fatpatch's own calls goes wrong. With FAULT_AT=N the Nth call fails; with
 * KILL_AT=N the process is killed just before it. ONCE_PER_STACK counts only the first call from
 * each place. At its exit it prints the number of calls. With PAUSE set, it stops before it
 * replaces a file, says so, and goes on at the end of its standard input. */
#ifndef FAULTS_CALLS_H
#define FAULTS_CALLS_H

#include <stdbool.h>

bool call_fails(void);
void pause_if_asked(void);
/* 0 if the variable is not set. */
long number_in(const char *variable);

/* Each system supplies these. */
int capture_stack(void **frames, int limit);
void die_at_once(void);

#endif
