/* Getting the original back from a patched file. It works on bytes, so one way serves all formats.
 */
#ifndef REWRITE_RESTORE_H
#define REWRITE_RESTORE_H

#include "rewrite/record.h"

/* Fills in the record's steps from the layout of the patched file. */
bool restore_plan(struct pool *pool, const struct layout *layout, struct record *record,
                  struct error *error);

/* Hashes what the steps leave out of a patched file, less the record and the checksum. With the
 * original's hash, that vouches for every byte. */
bool restore_make_seal(const struct record *record, struct bytes file, struct span record_place,
                       uint64_t checksum_offset, struct digest *seal, struct error *error);

/* The step's stretch of the original; zeros have no data. False if it lies outside the file. */
bool restore_step_bytes(const struct step *step, struct bytes file, struct bytes *bytes);
/* Whether the steps make exactly that of the patched file. */
bool restore_gives(const struct record *record, struct bytes file, struct bytes original);

#endif
