#ifndef HOST_LINKS_H
#define HOST_LINKS_H

#include "host/host.h"

/* Gives each device link its members, where they are certain, and tells which links and members
 * are modules. */
bool links_resolve(struct host *host, struct error *error);

#endif
