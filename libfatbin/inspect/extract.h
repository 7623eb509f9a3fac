/* Writes entries as files. */
#ifndef INSPECT_EXTRACT_H
#define INSPECT_EXTRACT_H

#include "package/input.h"

/* The run's `state`. */
struct extraction {
    arch_list architectures; /* Empty for all. */
    string_list stems;       /* Those that earlier units took. */
};

/* An operation's `examine`. */
bool extract_unit(struct unit *unit, struct input *input, struct run *run, struct error *error);

#endif
