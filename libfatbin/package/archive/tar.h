/* Compressed tar archives, through libarchive. Nothing is ever extracted under its own name. */
#ifndef PACKAGE_ARCHIVE_TAR_H
#define PACKAGE_ARCHIVE_TAR_H

#include "package/archive/member.h"

struct tar_member {
    const char *name;   /* Without "./"; it lasts only for the visit. */
    bool is_file;       /* With content of its own. */
    const char *target; /* Of a link of either kind, from the root; else NULL. */
    uint64_t size;
    struct archive *archive;
    struct archive_entry *entry;
};

typedef bool (*tar_visitor)(void *context, const struct tar_member *member, struct error *error);

/* Visits each member of a tar in bzip2 or zstd, after checking its name. */
bool tar_visit(struct bytes stored, tar_visitor visit, void *context,
               const struct fatbin_callbacks *monitor, struct error *error);
/* Reads the visited member into the sink, and finishes the sink. */
bool tar_extract(const struct tar_member *member, struct member_sink *sink, struct digest *digest,
                 struct mapping *binary, struct error *error);

struct tar_change {
    const char *name;
    struct bytes content;
    struct digest digest;
};

typedef VECTOR(struct tar_change) tar_change_list;

struct tar_rewrite {
    struct bytes stored;
    const tar_change_list *changes; /* One that the archive lacks is added at its end. */
    int64_t modified;               /* For the changed members; if negative, they keep theirs. */
    unsigned threads;
    const struct fatbin_callbacks *monitor;
};

/* Copies the archive into the empty draft, in the same compression, and reads it back. */
bool tar_rewrite(const struct tar_rewrite *rewrite, struct draft *draft, struct error *error);

#endif
