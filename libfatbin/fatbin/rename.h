/* Turns one build's cubin into what ptxas makes of another build of the same source. */
#ifndef FATBIN_RENAME_H
#define FATBIN_RENAME_H

#include "fatbin/tokens.h"

/* Gives a copy that has each of `to` in place of the same one of `from`. False where a token lies
 * in a place whose meaning is not known, or memory runs out: the PTX must then be compiled. */
bool cubin_rename(struct pool *pool, struct bytes cubin, const struct tokens *from,
                  const struct tokens *to, struct bytes *renamed);

#endif
