/* The provenance record: a CycloneDX document that says what fatpatch changed, from what, and by
 * which compiler. docs/internals/formats.md has its fields.
 *
 * A format that carries one reads the record that it has, if any. Its `rebuild` then updates and
 * writes that, and its `audit` audits it. */
#ifndef FORMATS_RECORDS_PROVENANCE_H
#define FORMATS_RECORDS_PROVENANCE_H

#include "tree/node.h"

/* Scanners know a CycloneDX document by this. */
#define PROVENANCE_ENDING ".cdx.json"
#define PROVENANCE_NAME "fatpatch" PROVENANCE_ENDING

/* Hashes are in hex. All but a name may be NULL. */
struct provenance_file {
    const char *name;
    const char *sha256;
    const char *original_sha256;
    const char *notes;
    const char *targets; /* These two are lists with commas. */
    const char *ptxas;
    bool is_of_version_1;
};

struct provenance_input {
    const char *name;
    const char *sha256;
};

/* It starts with its pool alone. Before it is written, the caller sets the next three fields. */
struct provenance {
    struct pool *pool;
    const char *type; /* Of what carries it, in CycloneDX's words: "library" or "container". */
    const char *name;
    const char *version; /* May be NULL. */

    VECTOR(struct provenance_input) inputs; /* The first original comes first. */
    string_list writers;                    /* Versions of fatpatch. */
    VECTOR(struct provenance_file *) files;
    struct table by_name;
};

/* Adds a document to the record, as the later of any that it has. `path` is for the error. */
bool provenance_read(struct provenance *record, const char *path, struct bytes text,
                     struct error *error);
/* It has a time only if `source_date` is not negative, so equal records give equal text. */
bool provenance_write(struct provenance *record, int64_t source_date, struct bytes *text,
                      struct error *error);

/* Takes in what the run does to an archive, once its members with GPU code have their fates. The
 * input is the archive as it came. `rename` gives a member's new name, and may be
 * NULL. If no file is left after this, as after a restore, the archive must carry no record. */
typedef const char *provenance_renamer(const struct node *archive, const char *name,
                                       struct error *error);
bool provenance_update(struct provenance *record, const struct node *archive,
                       const char *input_name, struct digest input_digest,
                       provenance_renamer *rename, struct error *error);
/* Lists where the archive's members are not as the record says. */
bool provenance_audit(const struct provenance *record, const struct node *archive,
                      string_list *faults, struct error *error);
/* For an audit whose provenance_read has failed: a damaged record is one more fault. */
bool provenance_add_damage(struct pool *pool, string_list *faults, struct error *error);

/* For what is no archive. The code gets sorted. */
bool provenance_add_file(struct provenance *record, struct provenance_file file,
                         added_code_list *code, struct error *error);
/* Whether they list the same files, with the same hashes and code. */
bool provenance_has_same_files(const struct provenance *a, const struct provenance *b);

/* The run's targets, and those that the node takes over from an earlier output. */
const char *provenance_targets(struct node *node, struct error *error);

/* The name of what the latest run was given; NULL if there is no record. */
static inline const char *provenance_made_from(const struct provenance *record) {
    return record->inputs.count ? record->inputs.items[record->inputs.count - 1].name : NULL;
}

#endif
