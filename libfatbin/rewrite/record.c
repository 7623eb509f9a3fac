#include "rewrite/record.h"

enum {
    RECORD_VERSION = 1,
    /* After the magic and the version. */
    BODY_SIZE_OFFSET = 16,
    CHECKSUM_OFFSET = 24,
};

static void encode_body(struct buffer *body, const struct record *record) {
    buffer_append(body, digest_bytes(&record->seal));
    buffer_integer(body, record->original_size, 8);
    buffer_append(body, digest_bytes(&record->original_digest));

    buffer_integer(body, record->loaders.count, 8);
    FOR_EACH (loader, &record->loaders)
        buffer_append(body, bytes_of(*loader, strlen(*loader) + 1));
    buffer_integer(body, record->superseded.count, 8);
    FOR_EACH (span, &record->superseded) {
        buffer_integer(body, span->start, 8);
        buffer_integer(body, span->size, 8);
    }
    buffer_integer(body, record->additions.count, 8);
    FOR_EACH (addition, &record->additions) {
        buffer_integer(body, addition->module_id, 8);
        buffer_integer(body, addition->arch.number, 2);
        buffer_integer(body, (uint8_t)addition->arch.suffix, 1);
        buffer_integer(body, addition->ptxas.major, 1);
        buffer_integer(body, addition->ptxas.minor, 2);
        buffer_integer(body, addition->ptxas.patch, 2);
    }
    buffer_integer(body, record->steps.count, 8);
    FOR_EACH (step, &record->steps) {
        buffer_integer(body, step->kind, 1);
        buffer_integer(body, step->bytes.size, 8);
        if (step->kind == STEP_COPY)
            buffer_integer(body, step->offset, 8);
        else if (step->kind == STEP_LITERAL)
            buffer_append(body, step->bytes);
    }
}

bool record_encode(struct pool *pool, const struct record *record, struct bytes *bytes,
                   struct error *error) {
    struct buffer whole = {.pool = pool, .error = error};
    struct digest checksum = {0};
    buffer_append(&whole, bytes_of_text(OBJECT_RECORD_MAGIC));
    buffer_integer(&whole, RECORD_VERSION, 8);
    buffer_integer(&whole, 0, 8);
    buffer_append(&whole, digest_bytes(&checksum));
    encode_body(&whole, record);
    *bytes = buffer_bytes(&whole);
    if (whole.failed)
        return false;
    struct bytes body = bytes_from(*bytes, CHECKSUM_OFFSET + sizeof checksum);
    checksum = digest_of(body);
    store64(whole.content.items + BODY_SIZE_OFFSET, body.size);
    memcpy(whole.content.items + CHECKSUM_OFFSET, &checksum, sizeof checksum);
    return true;
}

static void take_digest(struct reader *reader, struct digest *digest) {
    struct bytes bytes = reader_take(reader, sizeof *digest);
    if (bytes.size)
        memcpy(digest, bytes.data, bytes.size);
}

static struct addition take_addition(struct reader *body) {
    struct addition addition;
    addition.module_id = reader_integer(body, 8);
    addition.arch.number = (unsigned)reader_integer(body, 2);
    addition.arch.suffix = (char)reader_integer(body, 1);
    addition.ptxas.major = (unsigned)reader_integer(body, 1);
    addition.ptxas.minor = (unsigned)reader_integer(body, 2);
    addition.ptxas.patch = (unsigned)reader_integer(body, 2);
    return addition;
}

static struct step take_step(struct reader *body) {
    struct step step = {.kind = (enum step_kind)reader_integer(body, 1)};
    step.bytes.size = reader_integer(body, 8);
    if (step.kind == STEP_COPY)
        step.offset = reader_integer(body, 8);
    else if (step.kind == STEP_LITERAL)
        step.bytes = reader_take(body, step.bytes.size);
    else if (step.kind != STEP_ZEROS)
        body->overrun = true;
    return step;
}

/* A count that is too large runs into the end of the body, so it allocates no more than that. */
static bool decode_body(struct pool *pool, struct reader *body, struct record *record,
                        struct error *error) {
    take_digest(body, &record->seal);
    record->original_size = reader_integer(body, 8);
    record->pruned = record->original_size == 0;
    take_digest(body, &record->original_digest);

    for (uint64_t left = reader_integer(body, 8); left && !body->overrun; left--) {
        const char *loader = bytes_string_at(body->rest, 0);
        reader_take(body, loader ? strlen(loader) + 1 : UINT64_MAX);
        if (!VECTOR_PUSH(pool, error, &record->loaders, loader))
            return false;
    }
    for (uint64_t left = reader_integer(body, 8); left && !body->overrun; left--) {
        struct span span = {.start = reader_integer(body, 8)};
        span.size = reader_integer(body, 8);
        if (!VECTOR_PUSH(pool, error, &record->superseded, span))
            return false;
    }
    VECTOR_SORT(&record->superseded, compare_spans);
    for (uint64_t left = reader_integer(body, 8); left && !body->overrun; left--) {
        if (!VECTOR_PUSH(pool, error, &record->additions, take_addition(body)))
            return false;
    }
    for (uint64_t left = reader_integer(body, 8); left && !body->overrun; left--) {
        if (!VECTOR_PUSH(pool, error, &record->steps, take_step(body)))
            return false;
    }
    return true;
}

bool record_decode(struct pool *pool, struct bytes bytes, struct record *record,
                   struct error *error) {
    *record = (struct record){0};
    struct reader header = {.rest = bytes};
    struct bytes magic = reader_take(&header, strlen(OBJECT_RECORD_MAGIC));
    uint64_t version = reader_integer(&header, 8);
    bool recognised = bytes_equal(magic, bytes_of_text(OBJECT_RECORD_MAGIC));
    if (recognised && version > RECORD_VERSION)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade this one",
                         "a later fatpatch patched it");
    uint64_t size = reader_integer(&header, 8);
    struct bytes checksum = reader_take(&header, sizeof(struct digest));
    struct reader body = {.rest = reader_take(&header, size)};
    body.overrun = header.overrun || !recognised || !digest_is(digest_of(body.rest), checksum);
    if (!body.overrun && !decode_body(pool, &body, record, error))
        return false;
    return !body.overrun || FAIL_DAMAGED(error, "its patch record fails its checksum");
}

const struct addition *record_addition(const struct record *record, uint64_t module_id,
                                       struct arch arch) {
    size_t count = VECTOR_COUNT_UP_TO(&record->additions, module_id, module_id);
    while (count-- && record->additions.items[count].module_id == module_id) {
        if (arch_compare(record->additions.items[count].arch, arch) == 0)
            return &record->additions.items[count];
    }
    return NULL;
}
