#include "deliver/root_provenance.h"

#include "base/path.h"
#include "formats/records/provenance.h"

#define NOTES                                                                                      \
    "GPU machine code was compiled from the file's own PTX, and lies in the sidecar store."

static const char *path_of(struct pool *pool, const struct sidecar *store,
                           const struct manifest *manifest, struct error *error) {
    return pool_format(pool, error, "%s/" SIDECAR_SBOMS "/%.*s" PROVENANCE_ENDING, store->path,
                       SIDECAR_KEY_DIGITS, path_name(manifest->name));
}

static bool describe(const struct manifest *manifest, struct provenance *record,
                     struct error *error) {
    record->type = "application";
    record->name = manifest->root;
    FOR_EACH (stored, &manifest->files) {
        struct provenance_file file = {stored->path, stored->sha256, .notes = NOTES};
        added_code_list code = {0};
        FOR_EACH (cubin, &stored->cubins) {
            if (!VECTOR_PUSH(record->pool, error, &code,
                             (struct added_code){cubin_arch(*cubin), cubin_ptxas(*cubin)}))
                return false;
        }
        if (!provenance_add_file(record, file, &code, error))
            return false;
    }
    return true;
}

/* After a kill between the two, the manifest is still due, and so both are written again. */
bool root_provenance_publish(struct pool *pool, struct sidecar *store, struct manifest *manifest,
                             int64_t source_date, struct error *error) {
    struct provenance record = {.pool = pool};
    struct new_file file = {path_of(pool, store, manifest, error),
                            .is_renewed = !store->is_in_image, .must_last = true};
    struct bytes text;
    if (!file.path || !describe(manifest, &record, error) ||
        !provenance_write(&record, source_date, &text, error))
        return false;
    return manifest_find_barrier(pool, store, manifest, &file.barrier, error) &&
           sidecar_put(store, file, text, error) &&
           manifest_write(pool, store, manifest, file.barrier, source_date, error);
}

static bool compare(struct pool *pool, const struct manifest *manifest, struct bytes text,
                    bool *is_true, struct error *error) {
    struct provenance found = {.pool = pool};
    struct provenance wanted = found;
    if (!provenance_read(&found, manifest->name, text, error))
        return error_is_the_inputs(error);
    if (!describe(manifest, &wanted, error))
        return false;
    *is_true = provenance_has_same_files(&found, &wanted);
    return true;
}

/* A store of version 1 gets its records when it is migrated. */
bool root_provenance_find_untrue(struct pool *pool, const struct sidecar *store,
                                 const struct manifest *manifest, const char **path,
                                 struct error *error) {
    struct pool scratch = {0};
    struct blob *content;
    bool is_true = false;
    *path = NULL;
    if (!manifest->is_there || manifest->is_damaged || store->entries.count)
        return true;
    const char *own = path_of(pool, store, manifest, error);
    if (!own || !store->files->read(store, own, &content, error))
        return false;
    bool compared = !content || compare(&scratch, manifest, content->bytes, &is_true, error);
    blob_release(&content);
    pool_free(&scratch);
    *path = is_true ? NULL : own;
    return compared;
}
