/* The ptxas options recorded beside PTX. They come from the input, so only listed ones pass. */
#ifndef COMPILE_OPTIONS_H
#define COMPILE_OPTIONS_H

#include "base/pool.h"

/* Gives the arguments for ptxas, each in one spelling. Where an option is not on the list, sets
 * `unknown` to it instead: without it the code might differ from the driver's. */
bool options_filter(struct pool *pool, struct bytes recorded, string_list *arguments,
                    struct bytes *unknown, struct error *error);

#endif
