/* What a mirror holds, and the file that remembers it. docs/internals/formats.md has the layout. */
#ifndef COMMANDS_MIRROR_STATE_H
#define COMMANDS_MIRROR_STATE_H

#include "base/digest.h"
#include "base/file.h"
#include "base/table.h"
#include "fatbin/targets.h"

#define WHEEL_FOLDER "packages"
#define STATE_FOLDER ".fatpatch"
#define STATE_NAME STATE_FOLDER "/state"
#define STAGING_FOLDER STATE_FOLDER "/staged"
/* A field of the state that has no value. */
#define NO_VALUE "-"

/* Tells that a file is as it was, without reading it. It survives a copy that keeps times. */
struct stamp {
    uint64_t size;
    int64_t modified_ns;
};

/* A name that the mirror has given out, and will never give to other bytes. */
struct revision {
    const char *name;
    unsigned number;    /* 0 for the original. */
    struct stamp stamp; /* Zeros if the file was found to be lost. */
    const char *sha256;
    const char *md5;
    int64_t published;   /* Its upload time, in seconds. */
    unsigned cuda_major; /* Clients are told that it needs a driver for this CUDA; 0 for none. */
    const char *gpus;    /* And that it suits these, whatever the original says. */
    bool is_deleted;

    bool is_present; /* With these bytes, or about to be. */
    bool has_metadata;
    struct digest digest; /* If this run staged it. */
};

enum listing {
    LISTING_OFFERED,
    LISTING_DROPPED,   /* For as long as the source's repodata has no record of it. */
    LISTING_WITHDRAWN, /* Until the source has its file again. */
};

/* Where a conda record stands in the repodata. */
enum record_form {
    RECORD_CLASSIC,
    RECORD_V3,
    RECORD_FORM_COUNT,
};

/* One file of the source, and the patched files that were made from it. */
struct mirrored {
    struct folder *folder;
    const char *name;
    struct stamp source_stamp;
    const char *reader;  /* The version of fatpatch that last read it. */
    const char *options; /* A hash of those that it was read with. */
    const char *results; /* See results.h. */
    const char *metadata_sha256;
    const char *requires_python;
    enum listing listing;
    VECTOR(struct revision) revisions; /* The original, then the others from the oldest on. */

    /* The rest is this run's. */
    const char *project;    /* As its index spells it. */
    const char *variant_of; /* The version of a variant wheel; else NULL. */
    const char *source;     /* NULL if the source has none that can be used. */
    struct file_info source_info;
    struct bytes records[RECORD_FORM_COUNT]; /* In the source's repodata. */
    bool is_in_source;                       /* Something there has its name. */
    bool is_excluded;
    bool is_read;
    bool would_gain; /* A revision, but for a dry run. */
    struct revision
        incoming; /* Its original, which counts once the package is known to be sound. */
};

/* The directory of all wheels, or a subdirectory of a conda channel. */
struct folder {
    const char *name;
    bool is_conda;
    VECTOR(struct mirrored *) packages;
    struct table by_name;
    struct table given_names;  /* Of the patched files. */
    const char *repodata_path; /* In the source; NULL if that has none. */
    struct blob *repodata;     /* NULL unless it was read. */
    struct bytes relations;    /* Its channel_relations (CEP 42). */
    bool is_indexed;           /* Its index agrees with the state. */
};

/* A zeroed one is empty. */
struct state {
    struct pool pool;
    VECTOR(struct folder *) folders;
    bool is_changed;
};

static inline struct stamp stamp_of(struct file_info info) {
    return (struct stamp){info.size, info.modified_ns};
}

static inline bool stamp_fits(struct stamp stamp, struct file_info info) {
    return info.kind == FILE_REGULAR && stamp.size == info.size &&
           stamp.modified_ns == info.modified_ns;
}

static inline bool has_record(const struct mirrored *package) {
    return package->records[RECORD_CLASSIC].size || package->records[RECORD_V3].size;
}

static inline void state_set_listing(struct state *state, struct mirrored *package,
                                     enum listing listing) {
    state->is_changed |= package->listing != listing;
    package->listing = listing;
}

/* Whether it may stand in a path and in a field of the state. */
bool state_takes_name(const char *name);
/* These add what is not there yet. The name must outlive the state. */
struct folder *state_folder(struct state *state, const char *name, struct error *error);
struct mirrored *state_package(struct state *state, struct folder *folder, const char *name,
                               struct error *error);
/* NULL if none of its files is present. */
const struct revision *newest_revision(const struct mirrored *package);
/* Adds its `gpus` to the list. */
bool revision_list_gpus(struct pool *pool, const struct revision *file, arch_list *gpus,
                        struct error *error);
/* An original has the time of the source's file, which a download keeps from upstream. */
int64_t revision_upload_time(const struct revision *file, struct stamp source, int64_t now);

bool state_read(struct state *state, const char *path, struct error *error);
void state_format(const struct state *state, struct buffer *text);

#endif
