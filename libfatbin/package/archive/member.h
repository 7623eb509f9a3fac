/* What the members of zip and tar archives have in common. */
#ifndef PACKAGE_ARCHIVE_MEMBER_H
#define PACKAGE_ARCHIVE_MEMBER_H

#include "base/digest.h"
#include "base/draft.h"

/* What an archive has shown of itself so far. */
struct member_count {
    uint64_t members;
    uint64_t size;
    uint64_t name_size;
};

/* Adds a member by what its header states, and fails past a limit. */
bool member_count_add(struct member_count *count, size_t name_size, uint64_t size,
                      struct error *error);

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
