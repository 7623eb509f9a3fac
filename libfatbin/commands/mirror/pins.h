/* A patched conda package has a build string of its own, which a pin on the original's must match
 * too. */
#ifndef COMMANDS_MIRROR_PINS_H
#define COMMANDS_MIRROR_PINS_H

#include "commands/mirror/state.h"

/* For the records of one folder. It starts zeroed but for its pool. */
struct pins {
    struct pool *pool;
    struct table builds;  /* From the name of each package that has a patched build. */
    struct table widened; /* From each specification that has been met, to what stands for it. */
};

bool pins_start(struct pins *pins, const struct state *state, const struct folder *folder,
                struct error *error);
/* A conda_spec_editor, whose context is the pins. */
const char *pins_widen(void *context, const char *specification, struct error *error);

#endif
