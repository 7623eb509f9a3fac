#ifndef PACKAGE_ARCHIVE_DEFLATE_H
#define PACKAGE_ARCHIVE_DEFLATE_H

#include "base/draft.h"

/* Appends one raw deflate stream, made and checked on all threads. The bytes do not depend on how
 * many there are. */
bool deflate_append(struct draft *draft, struct bytes content, unsigned threads,
                    const struct fatbin_callbacks *monitor, uint32_t *crc, struct error *error);

#endif
