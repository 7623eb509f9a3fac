#include "package/audit.h"

#include <stdlib.h>

void audit_add_file(struct audit *audit, struct changed_file file) {
    audit->failed = audit->failed || !VECTOR_PUSH(audit->pool, audit->error, &audit->files, file);
}

static int compare_files(const void *a, const void *b) {
    return strcmp(((const struct changed_file *)a)->path, ((const struct changed_file *)b)->path);
}

void audit_sort(struct audit *audit) {
    VECTOR_SORT(&audit->files, compare_files);
}

const struct changed_file *audit_find(const struct audit *audit, const char *path) {
    struct changed_file wanted = {.path = path};
    return path && audit->files.count ? bsearch(&wanted, audit->files.items, audit->files.count,
                                                sizeof wanted, compare_files)
                                      : NULL;
}

void audit_fault(struct audit *audit, const char *path, const char *what) {
    const char *text =
        audit->failed ? NULL : pool_format(audit->pool, audit->error, "%s %s", path, what);
    audit->failed = !text || !VECTOR_PUSH(audit->pool, audit->error, audit->faults, text);
}

void audit_python_row(struct audit *audit, const struct record_row *row,
                      const struct changed_file *file) {
    struct bytes hash = bytes_of_text(row->hash);
    /* Some builders pad it. */
    hash.size = bytes_find(hash, strlen("sha256="), bytes_of_text("="));
    if (!file)
        audit_fault(audit, row->path, "is in RECORD, but missing");
    else if (bytes_start_with(hash, bytes_of_text("sha256=")) &&
             !text_is(hash, python_record_hash(&file->digest).text))
        audit_fault(audit, row->path, "has another hash in RECORD");
    else if (row->size[0] && strtoull(row->size, NULL, 10) != file->size)
        audit_fault(audit, row->path, "has another size in RECORD");
}

void audit_conda_entry(struct audit *audit, const json_t *entry, const char *hash_key,
                       const struct changed_file *file) {
    const char *path = json_text_of(entry, "_path");
    const char *hash = json_text_of(entry, hash_key);
    if (path && !file)
        audit_fault(audit, path, "is in conda's metadata, but missing");
    else if (path && hash && strcmp(hash, digest_hex(&file->digest).text) != 0)
        audit_fault(audit, path, "has another hash in conda's metadata");
}
