/* What the members of zip and tar archives have in common. */
#ifndef PACKAGE_ARCHIVE_MEMBER_H
#define PACKAGE_ARCHIVE_MEMBER_H

#include "base/digest.h"
#include "base/draft.h"

/* The most that is read into memory of a package's RECORD, paths.json and the like. */
#define METADATA_LIMIT (128 * MIB)

/* Refuses a name that an installer would put outside its target. */
bool member_check_name(const char *name, struct error *error);
/* Sorts the names. */
bool member_check_distinct(string_list *names, struct error *error);

/* Takes a member's content block by block, and hashes it. */
struct member_sink {
    uint64_t stated_size;
    struct buffer *text; /* If set, gets the content. */
    bool spools;         /* If set, content that starts like a binary goes to a scratch file. */

    uint64_t size;
    struct hasher hasher;
    struct draft *draft;
};

bool member_sink_add(struct member_sink *sink, struct bytes block, struct error *error);
/* `binary` stays empty unless the content was spooled and may hold modules; it may be NULL if the
 * sink does not spool. Call this even after a failure, with that as `sound`. */
bool member_sink_finish(struct member_sink *sink, bool sound, struct digest *digest,
                        struct mapping *binary, struct error *error);

#endif
