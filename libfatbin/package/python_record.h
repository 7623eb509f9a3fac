/* RECORD: the CSV file that lists a Python package's files, with their hashes and sizes. */
#ifndef PACKAGE_PYTHON_RECORD_H
#define PACKAGE_PYTHON_RECORD_H

#include "base/digest.h"
#include "base/pool.h"
#include "base/text.h"

struct record_row {
    struct bytes line; /* As written, with its line end. */
    const char *path;
    const char *hash;
    const char *size;
};

typedef VECTOR(struct record_row) record_row_list;

/* A file whose content is not, or may not be, what its package recorded. */
struct changed_file {
    const char *path; /* From the root of the package or directory. */
    struct digest digest;
    uint64_t size;
};

typedef VECTOR(struct changed_file) changed_file_list;

const struct changed_file *changed_file_at(const changed_file_list *files, const char *path);

static inline bool python_record_has_name(const char *path) {
    return text_ends_with(path, ".dist-info/RECORD");
}

/* Missing fields are empty. */
bool python_record_parse(struct pool *pool, struct bytes text, record_row_list *rows,
                         struct error *error);
/* A NULL digest leaves the hash and the size empty, as for RECORD itself. */
void python_record_append(struct buffer *text, const char *path, const struct digest *digest,
                          uint64_t size, const char *line_end);

struct record_hash {
    char text[64];
};

/* "sha256=" and unpadded URL-safe base64. */
struct record_hash python_record_hash(const struct digest *digest);

/* The path that a row of the RECORD at `record_path` names, from the same root. */
const char *python_record_resolve(struct pool *pool, const char *record_path,
                                  const struct record_row *row, struct error *error);

/* Makes the rows of the changed files true, and leaves all other bytes. */
bool python_record_update(struct pool *pool, const char *record_path, struct bytes text,
                          const changed_file_list *files, struct bytes *updated,
                          struct error *error);

#endif
