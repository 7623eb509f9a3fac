/* The file that a patched one was made from. */
#ifndef REWRITE_ORIGINAL_H
#define REWRITE_ORIGINAL_H

#include "rewrite/binary.h"

enum original_state {
    ORIGINAL_ITSELF, /* The file was never patched. */
    ORIGINAL_RECOVERABLE,
    ORIGINAL_PRUNED,
    ORIGINAL_CHANGED,       /* By another tool, since the patch. */
    ORIGINAL_PATCH_CHANGED, /* The original is whole and in place, but not what was added to it. */
};

/* Hashes the whole file, and writes nothing. */
bool original_check(const struct binary *binary, enum original_state *state, struct error *error);

/* Writes the original that the record describes. Sets *whole if its hash is the recorded one. */
bool original_write(const struct binary *binary, struct draft *draft, bool *whole,
                    const struct fatbin_callbacks *monitor, struct error *error);
/* The same with no second hashing, once original_check has found it recoverable. */
bool original_write_recoverable(const struct binary *binary, struct draft *draft,
                                const struct fatbin_callbacks *monitor, struct error *error);

#endif
