/* Compares files with what RECORD or conda's metadata says of them. */
#ifndef PACKAGE_AUDIT_H
#define PACKAGE_AUDIT_H

#include "package/json.h"
#include "package/python_record.h"

/* The first failure sticks. */
struct audit {
    struct pool *pool;
    struct error *error;
    string_list *faults;
    changed_file_list files; /* As they are. */
    bool failed;
};

void audit_add_file(struct audit *audit, struct changed_file file);
/* Call it once all files are added, before looking any up. */
void audit_sort(struct audit *audit);
const struct changed_file *audit_find(const struct audit *audit, const char *path);

void audit_fault(struct audit *audit, const char *path, const char *what);
/* `file` is NULL for one that is missing. Only SHA-256 hashes are compared. */
void audit_python_row(struct audit *audit, const struct record_row *row,
                      const struct changed_file *file);
/* `hash_key` names the entry's hash. The size is left out: it is often that before relocation. */
void audit_conda_entry(struct audit *audit, const json_t *entry, const char *hash_key,
                       const struct changed_file *file);

#endif
