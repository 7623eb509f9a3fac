#include "patch/rebuild.h"

#include "base/stream.h"
#include "base/thread.h"
#include "patch/original.h"
#include "patch/restore.h"

/* Starting from the original keeps segments from piling up. */
bool rebuild_start(struct rebuild *rebuild, const char *scratch_directory, struct error *error) {
    struct binary *binary = rebuild->base = rebuild->binary;
    /* If the original is signed, the earlier patch already dropped that. */
    rebuild->options = (struct binary_options){binary->loaders.items, binary->host_options.threads,
                                               .drop_signature = true};
    bool sealed;
    if (!binary_is_sealed(binary, &sealed, error))
        return false;
    if (!sealed)
        return true;

    bool whole = false;
    struct draft *draft = draft_create(scratch_directory, error);
    bool written = draft && original_write(binary, draft, &whole, rebuild->monitor, error) &&
                   draft_map(draft, &rebuild->original_bytes, error);
    draft_close(draft);
    if (!written)
        return false;
    if (whole) {
        rebuild->base = &rebuild->original;
        if (!binary_open(rebuild->base, rebuild->original_bytes.bytes, &rebuild->options, error))
            return FAIL_IN(error, "its original");
    }
    return host_prepare(&rebuild->base->host, error);
}

static bool describe_superseded(struct rebuild *rebuild, struct error *error) {
    span_list *spans = &rebuild->record.superseded;
    *spans = rebuild->layout.superseded;
    FOR_EACH (span, &rebuild->base->record.superseded) {
        if (!VECTOR_PUSH(&rebuild->pool, error, spans, *span))
            return false;
    }
    VECTOR_SORT(spans, compare_spans);
    return true;
}

/* The record describes the layout that holds it, so lay out until its room is enough. */
static bool lay_out(struct rebuild *rebuild, struct error *error) {
    const struct host *host = &rebuild->base->host;
    rebuild->record.original_size = rebuild->record.pruned ? 0 : host->file.size;
    rebuild->record.loaders = rebuild->binary->loaders;
    for (;;) {
        rebuild->layout =
            (struct layout){.pool = &rebuild->pool, .error = error, .old_file = host->file};
        struct bytes encoded;
        if (!host_lay_out(host, &rebuild->rewrite, &rebuild->layout) ||
            (!rebuild->record.pruned &&
             !restore_plan(&rebuild->pool, &rebuild->layout, &rebuild->record, error)) ||
            !describe_superseded(rebuild, error) ||
            !record_encode(&rebuild->pool, &rebuild->record, &encoded, error))
            return false;
        if (encoded.size <= rebuild->rewrite.record_size)
            return true;
        rebuild->rewrite.record_size = align_up(encoded.size, 8);
    }
}

/* A hash that is made on another thread. */
struct hashing {
    struct bytes bytes;
    struct digest *digest;
};

static void hash(void *context) {
    const struct hashing *hashing = context;
    *hashing->digest = digest_of(hashing->bytes);
}

static bool write_pieces(struct rebuild *rebuild, struct draft *draft, struct error *error) {
    struct hashing original = {rebuild->base->host.file, &rebuild->record.original_digest};
    struct thread *thread = rebuild->record.pruned ? NULL : thread_start(hash, &original, error);
    bool written = thread || rebuild->record.pruned;
    FOR_EACH (piece, &rebuild->layout.pieces)
        written = written && stream_append(draft, *piece, rebuild->monitor, error);
    thread_join(thread);
    return written;
}

static bool write_record(struct rebuild *rebuild, struct draft *draft, struct error *error) {
    struct span place = {rebuild->layout.record_offset, rebuild->rewrite.record_size};
    struct mapping written = {0};
    struct bytes encoded;
    bool done = draft_map(draft, &written, error) &&
                (rebuild->record.pruned || restore_make_seal(&rebuild->record, written.bytes, place,
                                                             rebuild->base->host.checksum_offset,
                                                             &rebuild->record.seal, error)) &&
                record_encode(&rebuild->pool, &rebuild->record, &encoded, error) &&
                draft_overwrite(draft, place.start, encoded, error);
    file_unmap(&written);
    return done;
}

static bool write_checksum(const struct host *host, struct draft *draft, struct error *error) {
    struct mapping written;
    if (!host->checksum_offset)
        return true;
    if (!draft_map(draft, &written, error))
        return false;
    uint32_t checksum = host_checksum(host, written.bytes);
    file_unmap(&written);
    return draft_overwrite(draft, host->checksum_offset, bytes_of(&checksum, sizeof checksum),
                           error);
}

static bool verify(struct rebuild *rebuild, struct draft *draft, rebuild_check check,
                   const void *context, struct digest *digest, struct error *error) {
    struct mapping written;
    if (!draft_map(draft, &written, error))
        return false;
    struct hashing output = {written.bytes, digest};
    struct thread *thread = thread_start(hash, &output, error);
    bool sound = thread && check(rebuild, written.bytes, context, error);
    thread_join(thread);
    file_unmap(&written);
    return sound;
}

bool rebuild_write(struct rebuild *rebuild, struct draft *draft, rebuild_check check,
                   const void *context, struct digest *digest, struct error *error) {
    return lay_out(rebuild, error) && write_pieces(rebuild, draft, error) &&
           write_record(rebuild, draft, error) &&
           write_checksum(&rebuild->base->host, draft, error) &&
           verify(rebuild, draft, check, context, digest, error);
}

void rebuild_close(struct rebuild *rebuild) {
    binary_close(&rebuild->original);
    file_unmap(&rebuild->original_bytes);
    pool_free(&rebuild->pool);
}
