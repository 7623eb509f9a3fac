#include "patch/apply.h"

#include "base/stream.h"
#include "base/thread.h"
#include "patch/additions.h"
#include "patch/restore.h"
#include "patch/verify.h"

struct work {
    const struct apply_request *request;
    struct pool pool;
    struct binary_options options;
    struct mapping original_bytes;
    struct binary original;
    struct binary *base; /* What the patch is laid over: the original, or the file as it stands. */
    struct rewrite rewrite;
    struct record record;
    struct layout layout;
};

/* Starting from the original keeps segments from piling up. */
static bool choose_base(struct work *work, struct error *error) {
    const struct apply_request *request = work->request;
    work->base = request->binary;
    bool sealed;
    if (!binary_is_sealed(request->binary, &sealed, error))
        return false;
    if (!sealed)
        return true;

    bool whole = false;
    struct draft *draft = draft_create(request->scratch_directory, error);
    bool written = draft &&
                   binary_write_original(request->binary, draft, &whole, request->monitor, error) &&
                   draft_map(draft, &work->original_bytes, error);
    draft_close(draft);
    if (!written)
        return false;
    if (whole) {
        work->base = &work->original;
        if (!binary_open(work->base, work->original_bytes.bytes, &work->options, error))
            return FAIL_IN(error, "its original");
    }
    return host_prepare(&work->base->host, error);
}

static bool describe_superseded(struct work *work, struct error *error) {
    span_list *spans = &work->record.superseded;
    *spans = work->layout.superseded;
    FOR_EACH (span, &work->base->record.superseded) {
        if (!VECTOR_PUSH(&work->pool, error, spans, *span))
            return false;
    }
    VECTOR_SORT(spans, compare_spans);
    return true;
}

/* The record describes the layout that holds it, so lay out until its room is enough. */
static bool lay_out(struct work *work, struct error *error) {
    const struct host *host = &work->base->host;
    work->record.original_size = host->file.size;
    work->record.loaders = work->request->binary->loaders;
    for (;;) {
        work->layout = (struct layout){.pool = &work->pool, .error = error, .old_file = host->file};
        struct bytes encoded;
        if (!host_lay_out(host, &work->rewrite, &work->layout) ||
            !restore_plan(&work->pool, &work->layout, &work->record, error) ||
            !describe_superseded(work, error) ||
            !record_encode(&work->pool, &work->record, &encoded, error))
            return false;
        if (encoded.size <= work->rewrite.record_size)
            return true;
        work->rewrite.record_size = align_up(encoded.size, 8);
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

static bool write_pieces(struct work *work, struct draft *draft, struct error *error) {
    struct hashing original = {work->base->host.file, &work->record.original_digest};
    struct thread *thread = thread_start(hash, &original, error);
    bool written = thread != NULL;
    FOR_EACH (piece, &work->layout.pieces)
        written = written && stream_append(draft, *piece, work->request->monitor, error);
    thread_join(thread);
    return written;
}

static bool write_record(struct work *work, struct draft *draft, struct error *error) {
    struct span place = {work->layout.record_offset, work->rewrite.record_size};
    struct mapping written = {0};
    struct bytes encoded;
    bool done = draft_map(draft, &written, error) &&
                restore_make_seal(&work->record, written.bytes, place,
                                  work->base->host.checksum_offset, &work->record.seal, error) &&
                record_encode(&work->pool, &work->record, &encoded, error) &&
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

static bool verify(struct work *work, struct draft *draft, struct digest *digest,
                   struct error *error) {
    struct mapping written;
    if (!draft_map(draft, &written, error))
        return false;
    struct hashing output = {written.bytes, digest};
    struct thread *thread = thread_start(hash, &output, error);
    bool sound = thread && verify_output(written.bytes, &work->options, work->base, &work->rewrite,
                                         work->request->plan, error);
    thread_join(thread);
    file_unmap(&written);
    return sound;
}

bool patch_apply(const struct apply_request *request, struct draft *draft, struct digest *digest,
                 struct error *error) {
    const struct binary *binary = request->binary;
    struct work work = {
        .request = request,
        /* If the original is signed, the earlier patch already dropped that. */
        .options = {binary->loaders.items, binary->host_options.threads, .drop_signature = true},
    };
    bool applied =
        choose_base(&work, error) &&
        additions_gather(&work.pool, request, work.base, &work.rewrite, &work.record, error) &&
        lay_out(&work, error) && write_pieces(&work, draft, error) &&
        write_record(&work, draft, error) && write_checksum(&work.base->host, draft, error) &&
        verify(&work, draft, digest, error);
    binary_close(&work.original);
    file_unmap(&work.original_bytes);
    pool_free(&work.pool);
    return applied;
}
