/* A file being written. It takes its name only when published, so a reader sees the old file or
 * the whole new one; closed unpublished, it leaves nothing behind. */
#ifndef BASE_DRAFT_H
#define BASE_DRAFT_H

#include "base/file.h"

struct draft;

enum draft_use {
    DRAFT_SCRATCH,     /* Private, and never published. */
    DRAFT_REPLACEMENT, /* Private until draft_imitate. It goes to the disk while it grows. */
    DRAFT_NEW,         /* It has the permissions that any new file would have. */
    DRAFT_SHARED,      /* It is open to all who may use its directory. */
};

/* `directory` must be on the file system where it will be published. */
struct draft *draft_create_for(enum draft_use use, const char *directory, struct error *error);

static inline struct draft *draft_create(const char *directory, struct error *error) {
    return draft_create_for(DRAFT_SCRATCH, directory, error);
}

/* Accepts NULL. Mappings stay valid. */
void draft_close(struct draft *draft);

uint64_t draft_size(const struct draft *draft);
/* Bytes whose data is NULL are zeros. */
bool draft_append(struct draft *draft, struct bytes bytes, struct error *error);
bool draft_overwrite(struct draft *draft, uint64_t offset, struct bytes bytes, struct error *error);
/* Fills the empty draft with a file's blocks, which the two share until one is written. False, with
 * nothing changed, where the file system cannot. */
bool draft_clone(struct draft *draft, const char *path);
/* The mapping sees later overwrites. */
bool draft_map(struct draft *draft, struct mapping *mapping, struct error *error);

/* Takes the mode of a file, and where permitted its owner and extended attributes. On Windows it
 * takes its alternate streams. */
bool draft_imitate(struct draft *draft, const char *model, struct error *error);
/* Closes it to those whom the barrier keeps out. Where permitted, it takes the barrier's owner. */
bool draft_restrict(struct draft *draft, struct barrier barrier, struct error *error);
/* Waits until the content would survive a power cut. */
bool draft_sync(struct draft *draft, struct error *error);
/* Gives it this temporary name, which no other draft can take until it is published or closed.
 * Sets `is_taken` where it fails because another has it. */
bool draft_claim(struct draft *draft, const char *name, bool *is_taken, struct error *error);
/* Replaces `path` by rename: other hard links, and processes that map it, keep the old file. */
bool draft_publish(struct draft *draft, const char *path, struct error *error);

#endif
