/* Tells that an environment is as it was when it last had no drift, without opening its files. */
#ifndef COMMANDS_SYNC_FINGERPRINT_H
#define COMMANDS_SYNC_FINGERPRINT_H

#include "session/session.h"

/* Sums over the files' paths, sizes, inodes and change times, so that one file can be taken out. */
struct fingerprint {
    /* Not so if something in it cannot be read, leads out of it, or has no true change time. */
    bool is_whole;
    uint64_t of_packages;
    uint64_t of_ours; /* Of the sidecar store, and of fatpatch.toml. */
};

struct fingerprint fingerprint_take(const char *root, unsigned threads);
uint64_t fingerprint_of_file(const char *path, struct file_info info);

/* It is noted in the compile cache. A note that is lost costs only time. */
void fingerprint_remember(const struct session *session, const char *root,
                          struct fingerprint fingerprint);
bool fingerprint_is_remembered(const struct session *session, const char *root,
                               struct fingerprint fingerprint);

#endif
