#ifndef BASE_STREAM_H
#define BASE_STREAM_H

#include "base/draft.h"

/* draft_append for any amount: the caller can cancel on the way. */
bool stream_append(struct draft *draft, struct bytes bytes, const struct fatbin_callbacks *monitor,
                   struct error *error);

#endif
