/* Which references to a container may be changed. docs/architecture.md gives the reasons. */
#ifndef HOST_REFERENCES_H
#define HOST_REFERENCES_H

#include "host/host.h"

/* Gives each container its linkage, its proved references, or an obstacle. */
bool references_find(struct host *host, struct error *error);

#endif
