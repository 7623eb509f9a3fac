/* The readers of records that a user may have copied, joined or edited. */
#include "base/scratch.h"
#include "formats/records/provenance.h"
#include "fuzz.h"
#include "usage/usage.h"

/* What is read can be written, and then reads the same. */
void fuzz_provenance(struct pool *pool, struct bytes data, struct error *error) {
    struct provenance record = {pool, "library", "demo", .version = NULL};
    struct provenance again = record;
    struct bytes text;
    if (!provenance_read(&record, "record", data, error)) {
        REQUIRE(error_is_the_inputs(error), error);
        return;
    }
    /* A wheel may have several. */
    REQUIRE(provenance_read(&record, "record", data, error), error);
    REQUIRE(provenance_write(&record, -1, &text, error), error);
    REQUIRE(provenance_read(&again, "record", text, error), error);
    REQUIRE(provenance_has_same_files(&record, &again), error);
}

/* Under the name that its content has, so that the reader goes past the hash. */
static void read_as(struct pool *pool, const char *directory, const char *part, const char *ending,
                    struct bytes data, struct error *error) {
    struct usage usage = {0};
    const char *path =
        pool_format(pool, error, "%s/%s/%s%s", directory, part,
                    sidecar_key_text(sidecar_hash(data.data, data.size)).text, ending);
    REQUIRE(path && file_write(path, data, error), error);
    REQUIRE(usage_read(&usage, directory, error) || error->status != FATBIN_ERROR_SYSTEM, error);
    REQUIRE(usage.by_name.count == usage.modules.count, error);
    FOR_EACH (module, &usage.modules)
        REQUIRE(usage_has(&usage, module->name), error);
    file_remove(path);
    pool_free(&usage.pool);
}

void fuzz_usage(struct pool *pool, struct bytes data, struct error *error) {
    struct scratch scratch;
    REQUIRE(scratch_create(pool, &scratch, error) && usage_create(scratch.path, error), error);
    read_as(pool, scratch.path, USAGE_RUNS, ".txt", data, error);
    read_as(pool, scratch.path, USAGE_GENERATED, USAGE_TEXT_ENDING, data, error);
    read_as(pool, scratch.path, USAGE_GENERATED, USAGE_FATBIN_ENDING, data, error);
    scratch_remove(&scratch);
}
