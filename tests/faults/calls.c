#include "calls.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static atomic_long calls;
static long fault_at;
static long kill_at;
static bool once_per_stack;

long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

static bool is_new_stack(void) {
    static _Atomic uint64_t seen[1 << 16];
    void *frames[64];
    uint64_t hash = 1;
    for (int count = capture_stack(frames, 64); count--;)
        hash = (hash ^ (uintptr_t)frames[count]) * 0x100000001B3;
    for (uint16_t slot = (uint16_t)(hash >> 32);; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&seen[slot], &found, hash) || found == hash)
            return found == 0;
    }
}

bool call_fails(void) {
    if (once_per_stack && !is_new_stack())
        return false;
    long call = ++calls;
    if (call == kill_at)
        die_at_once();
    return call == fault_at;
}

void pause_if_asked(void) {
    if (!number_in("PAUSE"))
        return;
    fputs("paused\n", stderr);
    fflush(stderr);
    while (getchar() != EOF)
        continue;
}

__attribute__((constructor)) static void start(void) {
    fault_at = number_in("FAULT_AT");
    kill_at = number_in("KILL_AT");
    once_per_stack = number_in("ONCE_PER_STACK") != 0;
}

__attribute__((destructor)) static void finish(void) {
    fprintf(stderr, "calls: %ld\n", (long)calls);
}
