/* Whether the old bytes of the fatbin section can go. They can if only wrappers lead there. */
#ifndef HOST_VACANCY_H
#define HOST_VACANCY_H

#include "host/host.h"

/* Sets the host's `vacated` and `vacated_from`. */
bool vacancy_find(struct host *host, struct error *error);

#endif
