/* Turns the caller's options into a run, and takes it down again. */
#ifndef API_SETUP_H
#define API_SETUP_H

#include "package/input.h"

/* `run` must hold only its operation and report pool. Close it even after a failure. */
bool run_set_up(struct run *run, const char *const *paths, const struct fatbin_options *options,
                struct error *error);
void run_close(struct run *run);

#endif
