/* A wheel that is being read or rewritten. */
#ifndef PACKAGE_WHEEL_WHEEL_H
#define PACKAGE_WHEEL_WHEEL_H

#include "package/archive/zip.h"
#include "package/input.h"

/* Under .dist-info. Each patch adds one, numbered from the second on. */
#define WHEEL_SBOM_STEM "sboms/fatpatch"

struct wheel_name {
    const char *distribution;
    const char *version;
    const char *build; /* Empty if there is none. */
    const char *tags;  /* "cp311-cp311-win_amd64" */
};

struct wheel_member {
    struct digest digest;
    struct mapping binary; /* Until it becomes a unit. */
};

struct wheel {
    struct zip zip;
    struct wheel_member *members; /* For each of the zip's. */
    const char *stem;             /* Of the .dist-info and .data directories. */
    const char *new_stem;
    struct bytes wheel_text;
    struct bytes metadata_text;
    struct wheel_name name;
    struct wheel_name new_name;
};

/* NULL if the .dist-info directory has no such member. */
struct zip_member *wheel_find(const struct wheel *wheel, const char *name);

/* Reads the wheel's name, and works out the patched one's. */
bool wheel_choose_name(struct input *input, const struct run *run, struct error *error);
const char *wheel_file_name(struct pool *pool, const struct wheel_name *name, struct error *error);

/* A CycloneDX document that says what the patch changed. */
bool wheel_make_sbom(struct pool *pool, const struct input *input, const struct run *run,
                     struct bytes *text, struct error *error);

/* Sets the file name of the wheel that was patched, if the document has it. */
bool wheel_original_in_sbom(struct pool *pool, struct bytes text, const char **name,
                            struct error *error);

bool wheel_write(struct input *input, const struct run *run, struct error *error);

#endif
