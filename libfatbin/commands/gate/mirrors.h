/* A mirror keeps files that no client would choose. Where one is found in a directory, only what it
 * offers is judged: of each package, the newest revision that the driver can use. */
#ifndef COMMANDS_GATE_MIRRORS_H
#define COMMANDS_GATE_MIRRORS_H

#include "session/session.h"

/* A zeroed one is ready. All its parts lie in the session's pool. */
struct mirrors {
    struct table folders; /* From each directory that was met, to a mirror's folder or to this. */
    struct table offered; /* By the paths of inputs. */
    size_t next;          /* In the session's queue. */
};

/* For a directory that has been walked: takes out of the queue what a mirror does not offer. */
bool mirrors_choose(struct mirrors *mirrors, struct input *directory, struct error *error);
bool mirrors_offer(const struct mirrors *mirrors, const struct input *input);
/* A package of a mirror is cured by running the mirror again, and not by add-arch. */
bool mirrors_advise(struct input *input, struct error *error);

#endif
