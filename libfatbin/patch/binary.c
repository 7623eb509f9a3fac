#include "patch/binary.h"

#include "base/limits.h"
#include "patch/restore.h"

static bool add_loader(struct binary *binary, const char *loader, struct error *error) {
    FOR_EACH (known, &binary->loaders) {
        if (strcmp(*known, loader) == 0)
            return true;
    }
    return within_limit(binary->loaders.count + 1, LIMIT_LOADERS, "loaders", error) &&
           VECTOR_PUSH(&binary->pool, error, &binary->loaders, loader);
}

/* The loaders that proved an earlier patch's references must prove them again. */
static bool gather_loaders(struct binary *binary, const char *const *given, struct error *error) {
    for (; given && *given; given++) {
        if (!add_loader(binary, *given, error))
            return false;
    }
    FOR_EACH (loader, &binary->record.loaders) {
        if (!add_loader(binary, *loader, error))
            return false;
    }
    VECTOR_SORT(&binary->loaders, compare_strings);
    if (!VECTOR_PUSH(&binary->pool, error, &binary->loaders, NULL))
        return false;
    binary->loaders.count--;
    return loaders_make(&binary->pool, binary->loaders.items, &binary->host_options.loaders, error);
}

static int compare_ids(const void *a, const void *b) {
    return COMPARE(((const struct container_by_id *)a)->id,
                   ((const struct container_by_id *)b)->id);
}

bool binary_skim(struct binary *binary, struct bytes bytes, const struct binary_options *options,
                 struct error *error) {
    *binary = (struct binary){
        .host_options = {.threads = options->threads, .drop_signature = options->drop_signature},
    };
    struct host *host = &binary->host;
    return host_open(host, bytes, &binary->host_options, error) &&
           (!host->record.size ||
            record_decode(&binary->pool, host->record, &binary->record, error)) &&
           gather_loaders(binary, options->loaders, error) &&
           host_find_containers(host, &binary->record.superseded, error);
}

bool binary_prove(struct binary *binary, struct error *error) {
    struct host *host = &binary->host;
    if (binary->by_id.count)
        return true;
    if (!host_prove_references(host, error))
        return false;
    FOR_EACH (container, &host->containers) {
        if (!VECTOR_PUSH(&binary->pool, error, &binary->by_id,
                         (struct container_by_id){container->id, container}))
            return false;
    }
    VECTOR_SORT(&binary->by_id, compare_ids);
    return true;
}

bool binary_open(struct binary *binary, struct bytes bytes, const struct binary_options *options,
                 struct error *error) {
    return binary_skim(binary, bytes, options, error) && binary_prove(binary, error);
}

void binary_close(struct binary *binary) {
    host_close(&binary->host);
    pool_free(&binary->pool);
    *binary = (struct binary){0};
}

const struct container *binary_container(const struct binary *binary, uint64_t id) {
    size_t count = VECTOR_COUNT_UP_TO(&binary->by_id, id, id);
    const struct container_by_id *found = count ? &binary->by_id.items[count - 1] : NULL;
    return found && found->id == id ? found->container : NULL;
}

bool binary_is_sealed(const struct binary *binary, bool *sealed, struct error *error) {
    const struct host *host = &binary->host;
    *sealed = false;
    if (!host->record.size || binary->record.pruned)
        return true;
    struct span place = {host_offset_of(host, host->record), host->record.size};
    struct digest seal;
    if (!restore_make_seal(&binary->record, host->file, place, host->checksum_offset, &seal, error))
        return false;
    *sealed = digest_is(seal, digest_bytes(&binary->record.seal));
    return true;
}
