/* Following a process and its descendants from outside, without stopping or tracing them. */
#ifndef BASE_FAMILY_H
#define BASE_FAMILY_H

#include "base/pool.h"

struct family;

struct family *family_open(struct error *error);
/* Accepts NULL. */
void family_close(struct family *family);

/* A process that is about to end may call at this name, and is then held until it has been visited.
 * It is empty on Windows. */
const char *family_address(const struct family *family);
/* Fails if there is no such process, or this user may not look at it. */
bool family_follow(struct family *family, uint32_t head, struct error *error);
bool family_has_ended(const struct family *family);

struct family_visitor {
    bool (*visit)(void *context, uint32_t process, struct error *error);
    void *context;
};

/* It may pass over a process that has touched no new page since its last visit. */
bool family_visit(struct family *family, struct family_visitor visitor, struct error *error);
/* Visits a process that calls meanwhile. That, the head's end or a signal may end it early. */
bool family_wait(struct family *family, double seconds, struct family_visitor visitor,
                 struct error *error);

#endif
