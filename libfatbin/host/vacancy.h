/* Whether the old bytes of the fatbin section can go. They can if only wrappers lead there. */
#ifndef HOST_VACANCY_H
#define HOST_VACANCY_H

#include "host/host.h"

/* A compiler may address an array from an element or two before its start. */
enum {
    VACANCY_MARGIN = 16
};

/* Call it for each stored or exported address that is not a wrapper's. */
bool vacancy_note_address(struct host *host, struct span target, struct error *error);

/* Sets the host's `vacated` and `vacated_from`. */
bool vacancy_find(struct host *host, struct error *error);

#endif
