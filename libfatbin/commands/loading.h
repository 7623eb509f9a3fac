/* verify --gpu: whether the driver loads each module with no JIT, and gives its kernels the
 * attributes that JIT would. */
#ifndef COMMANDS_LOADING_H
#define COMMANDS_LOADING_H

#include "session/session.h"

/* The GPU that is here becomes the run's target. */
bool loading_start(struct session *session, struct error *error);
/* A purpose's `examine`. Adds to the report's `gpu`, and to the input's findings. */
bool loading_examine(struct gpu_file *file, struct session *session, struct error *error);

#endif
