#include "rewrite/rebuild.h"

#include "base/parallel.h"
#include "base/stream.h"
#include "rewrite/original.h"
#include "rewrite/restore.h"

/* Starting from the original keeps segments from piling up. */
bool rebuild_start(struct rebuild *rebuild, const char *scratch_directory, struct error *error) {
    struct binary *binary = rebuild->base = rebuild->binary;
    /* If the original is signed, the earlier patch already dropped that. */
    rebuild->options = (struct binary_options){
        binary->loaders.items, binary->object_options.threads, .drop_signature = true};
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
        rebuild->base->has_digest = true;
        rebuild->base->digest = binary->record.original_digest;
    }
    return object_plan_growth(&rebuild->base->object, true, error);
}

static bool describe_superseded(struct rebuild *rebuild, struct error *error) {
    span_list *spans = &rebuild->record.superseded;
    *spans = rebuild->layout.superseded;
    FOR_EACH (span, &rebuild->base->record.superseded) {
        if (!VECTOR_PUSH(&rebuild->layout_pool, error, spans, *span))
            return false;
    }
    VECTOR_SORT(spans, compare_spans);
    return true;
}

static bool lay_out_once(struct rebuild *rebuild, uint64_t *record_size, struct error *error) {
    const struct object *object = &rebuild->base->object;
    struct pool *pool = &rebuild->layout_pool;
    pool_free(pool);
    rebuild->layout = (struct layout){.pool = pool, .error = error, .old_file = object->file};
    if (!object_lay_out(object, &rebuild->rewrite, &rebuild->layout))
        return false;
    /* Only the check of a pruned file reads the edits again. */
    if (!rebuild->record.pruned)
        VECTOR_RELEASE(pool, &rebuild->layout.edits);
    struct pool scratch = {0};
    struct bytes encoded = {0};
    bool laid_out =
        (rebuild->record.pruned || restore_plan(pool, &rebuild->layout, &rebuild->record, error)) &&
        describe_superseded(rebuild, error) &&
        record_encode(&scratch, &rebuild->record, &encoded, error);
    *record_size = align_up(encoded.size, 8);
    pool_free(&scratch);
    return laid_out;
}

/* The record describes the layout that holds it, so lay out until its room is enough. */
bool rebuild_lay_out(struct rebuild *rebuild, struct error *error) {
    rebuild->record.original_size = rebuild->record.pruned ? 0 : rebuild->base->object.file.size;
    rebuild->record.loaders = rebuild->binary->loaders;
    uint64_t needed;
    while (lay_out_once(rebuild, &needed, error)) {
        if (needed <= rebuild->rewrite.record_size)
            return true;
        rebuild->rewrite.record_size = needed;
    }
    return false;
}

static bool check_size(const struct rebuild *rebuild, struct error *error) {
    const struct object *object = &rebuild->base->object;
    return rebuild->layout.image_size <= MAX(object->image_limit, object->image_size) ||
           FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "use fewer architectures",
                     "the result would take %" PRIu64
                     " bytes in memory, which Windows does not load",
                     rebuild->layout.image_size);
}

/* The part that writing the record and the checksum leaves alone, which can be hashed early. */
static uint64_t head_size(const struct rebuild *rebuild) {
    uint64_t checksum = rebuild->base->object.checksum_offset;
    return MIN(rebuild->layout.record_offset, checksum ? checksum : UINT64_MAX);
}

struct writing {
    struct rebuild *rebuild;
    struct draft *draft;
    rebuild_check check;
    const void *context;
    struct hasher hasher; /* Of the output. */
    uint64_t head_size;
    struct mapping written;
};

static bool write_pieces(const struct writing *writing, struct error *error) {
    FOR_EACH (piece, &writing->rebuild->layout.pieces) {
        if (!stream_append(writing->draft, *piece, writing->rebuild->monitor, error))
            return false;
    }
    return true;
}

static void hash_head(struct writing *writing) {
    uint64_t left = writing->head_size;
    FOR_EACH (piece, &writing->rebuild->layout.pieces) {
        struct bytes part = {piece->data, MIN(piece->size, left)};
        hasher_add_piece(&writing->hasher, part);
        left -= part.size;
    }
}

/* Copying takes longest, and cannot be shared. On two cores the hashes take turns on the other. */
static bool write_or_hash(void *context, size_t part, struct error *error) {
    struct writing *writing = context;
    const struct binary *base = writing->rebuild->base;
    if (part == 0)
        return write_pieces(writing, error);
    if (part == 1)
        writing->rebuild->record.original_digest =
            base->has_digest ? base->digest : digest_of(base->object.file);
    else
        hash_head(writing);
    return true;
}

static bool check_or_hash(void *context, size_t part, struct error *error) {
    struct writing *writing = context;
    if (part == 0)
        return writing->check(writing->rebuild, writing->written.bytes, writing->context, error);
    hasher_add(&writing->hasher, bytes_from(writing->written.bytes, writing->head_size));
    return true;
}

static bool write_record(struct rebuild *rebuild, struct draft *draft, struct bytes written,
                         struct error *error) {
    struct span place = {rebuild->layout.record_offset, rebuild->rewrite.record_size};
    struct pool scratch = {0};
    struct bytes encoded;
    bool done = (rebuild->record.pruned || restore_make_seal(&rebuild->record, written, place,
                                                             rebuild->base->object.checksum_offset,
                                                             &rebuild->record.seal, error)) &&
                record_encode(&scratch, &rebuild->record, &encoded, error) &&
                draft_overwrite(draft, place.start, encoded, error);
    pool_free(&scratch);
    return done;
}

static bool write_checksum(const struct object *object, struct draft *draft, struct bytes written,
                           struct error *error) {
    if (!object->checksum_offset)
        return true;
    uint32_t checksum = object_checksum(object, written);
    return draft_overwrite(draft, object->checksum_offset, bytes_of(&checksum, sizeof checksum),
                           error);
}

/* The check of a patch reads the output's own record, and needs as much memory as these hold. */
static void drop_layout(struct rebuild *rebuild) {
    pool_free(&rebuild->layout_pool);
    rebuild->layout = (struct layout){0};
    rebuild->record = (struct record){0};
}

bool rebuild_write(struct rebuild *rebuild, struct draft *draft, rebuild_check check,
                   const void *context, struct digest *digest, struct error *error) {
    if (!rebuild_lay_out(rebuild, error) || !check_size(rebuild, error))
        return false;
    struct writing writing = {rebuild, draft,          check,
                              context, hasher_start(), .head_size = head_size(rebuild)};
    unsigned threads = rebuild->options.threads;
    if (!parallel_for(3, threads, write_or_hash, &writing, error) ||
        !draft_map(draft, &writing.written, error))
        return false;
    bool sound = write_record(rebuild, draft, writing.written.bytes, error) &&
                 write_checksum(&rebuild->base->object, draft, writing.written.bytes, error);
    if (!rebuild->record.pruned)
        drop_layout(rebuild);
    sound = sound && parallel_for(2, threads, check_or_hash, &writing, error);
    *digest = hasher_finish(&writing.hasher);
    file_unmap(&writing.written);
    return sound;
}

void rebuild_close(struct rebuild *rebuild) {
    binary_close(&rebuild->original);
    file_unmap(&rebuild->original_bytes);
    pool_free(&rebuild->layout_pool);
    pool_free(&rebuild->pool);
}
