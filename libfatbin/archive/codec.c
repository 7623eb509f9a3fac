#include "archive/codec.h"

#include "archive/deflate.h"
#include "base/monitor.h"
#include "base/text.h"
#include "base/thread.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

/* The tools' own defaults are several times slower, and most of a CUDA library is compressed
 * already. */
enum {
    BZIP2_LEVEL = 9,
    XZ_LEVEL = 3,
    ZSTD_LEVEL = 9,
    /* Each worker of xz or zstd holds about 50 MB. */
    THREAD_LIMIT = 4,
    ZSTD_LONGEST_WINDOW_LOG = 31,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

#define XZ_MEMORY_LIMIT (2 * GIB)
#define GZIP_BATCH_SIZE (16 * MIB)
/* Past this much of a stream, a thread decodes the next batch while the reader uses the last. */
#define READ_AHEAD_FROM (16 * MIB)
#define READ_AHEAD_SIZE (4 * MIB)

enum step {
    STEP_GOES_ON,
    STEP_ENDED,
    STEP_INVALID,
    STEP_NO_MEMORY,
};

/* What a library's stream works on. A step moves `in` and `out` past what it used. */
struct flow {
    struct bytes in;
    uint8_t *out;
    size_t room;
    bool encodes;
    bool finishes; /* No input follows `in`. */
    unsigned threads;
    union {
        z_stream zlib;
        bz_stream bzip2;
        lzma_stream xz;
        ZSTD_DCtx *zstd_decoder;
        ZSTD_CCtx *zstd_encoder;
    };
};

static enum step advance(struct flow *flow, size_t used, size_t made, enum step step) {
    flow->in = bytes_from(flow->in, used);
    flow->out += made;
    flow->room -= made;
    return step;
}

static bool start_deflate(struct flow *flow) {
    return inflateInit2(&flow->zlib, -MAX_WBITS) == Z_OK;
}

static bool start_zlib(struct flow *flow) {
    return inflateInit(&flow->zlib) == Z_OK;
}

static bool start_gzip(struct flow *flow) {
    return inflateInit2(&flow->zlib, GZIP_WINDOW_BITS) == Z_OK;
}

/* zlib and bzip2 count in 32 bits. */
static enum step step_zlib(struct flow *flow) {
    z_stream *stream = &flow->zlib;
    size_t offered = MIN(flow->in.size, GIB);
    stream->next_in = flow->in.data;
    stream->avail_in = (uInt)offered;
    stream->next_out = flow->out;
    stream->avail_out = (uInt)flow->room;
    int status = inflate(stream, Z_NO_FLUSH);
    return advance(flow, offered - stream->avail_in, flow->room - stream->avail_out,
                   status == Z_OK || status == Z_BUF_ERROR ? STEP_GOES_ON
                   : status == Z_STREAM_END                ? STEP_ENDED
                   : status == Z_MEM_ERROR                 ? STEP_NO_MEMORY
                                                           : STEP_INVALID);
}

static void end_zlib(struct flow *flow) {
    inflateEnd(&flow->zlib);
}

static bool start_bzip2(struct flow *flow) {
    return (flow->encodes ? BZ2_bzCompressInit(&flow->bzip2, BZIP2_LEVEL, 0, 0)
                          : BZ2_bzDecompressInit(&flow->bzip2, 0, 0)) == BZ_OK;
}

static enum step step_bzip2(struct flow *flow) {
    bz_stream *stream = &flow->bzip2;
    size_t offered = MIN(flow->in.size, GIB);
    stream->next_in = (char *)flow->in.data;
    stream->avail_in = (unsigned)offered;
    stream->next_out = (char *)flow->out;
    stream->avail_out = (unsigned)flow->room;
    int status = flow->encodes ? BZ2_bzCompress(stream, flow->finishes ? BZ_FINISH : BZ_RUN)
                               : BZ2_bzDecompress(stream);
    return advance(flow, offered - stream->avail_in, flow->room - stream->avail_out,
                   status == BZ_STREAM_END  ? STEP_ENDED
                   : status >= 0            ? STEP_GOES_ON
                   : status == BZ_MEM_ERROR ? STEP_NO_MEMORY
                                            : STEP_INVALID);
}

static void end_bzip2(struct flow *flow) {
    (flow->encodes ? BZ2_bzCompressEnd : BZ2_bzDecompressEnd)(&flow->bzip2);
}

static bool start_xz(struct flow *flow) {
    lzma_mt options = {.threads = flow->threads, .preset = XZ_LEVEL, .check = LZMA_CHECK_CRC64};
    return (flow->encodes
                ? lzma_stream_encoder_mt(&flow->xz, &options)
                : lzma_stream_decoder(&flow->xz, XZ_MEMORY_LIMIT, LZMA_CONCATENATED)) == LZMA_OK;
}

static bool start_lzma(struct flow *flow) {
    return lzma_alone_decoder(&flow->xz, XZ_MEMORY_LIMIT) == LZMA_OK;
}

static enum step step_xz(struct flow *flow) {
    lzma_stream *stream = &flow->xz;
    stream->next_in = flow->in.data;
    stream->avail_in = flow->in.size;
    stream->next_out = flow->out;
    stream->avail_out = flow->room;
    lzma_ret status = lzma_code(stream, flow->finishes ? LZMA_FINISH : LZMA_RUN);
    return advance(flow, flow->in.size - stream->avail_in, flow->room - stream->avail_out,
                   status == LZMA_OK || status == LZMA_BUF_ERROR ? STEP_GOES_ON
                   : status == LZMA_STREAM_END                   ? STEP_ENDED
                   : status == LZMA_MEM_ERROR                    ? STEP_NO_MEMORY
                                                                 : STEP_INVALID);
}

static void end_xz(struct flow *flow) {
    lzma_end(&flow->xz);
}

static bool start_zstd(struct flow *flow) {
    if (!flow->encodes)
        return (flow->zstd_decoder = ZSTD_createDCtx()) &&
               !ZSTD_isError(ZSTD_DCtx_setParameter(flow->zstd_decoder, ZSTD_d_windowLogMax,
                                                    ZSTD_LONGEST_WINDOW_LOG));
    ZSTD_CCtx *context = flow->zstd_encoder = ZSTD_createCCtx();
    if (context) {
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_LEVEL);
        ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
        ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, (int)flow->threads);
    }
    return context != NULL;
}

static enum step step_zstd(struct flow *flow) {
    ZSTD_inBuffer in = {flow->in.data, flow->in.size, 0};
    ZSTD_outBuffer out = {flow->out, flow->room, 0};
    size_t left = flow->encodes
                      ? ZSTD_compressStream2(flow->zstd_encoder, &out, &in,
                                             flow->finishes ? ZSTD_e_end : ZSTD_e_continue)
                      : ZSTD_decompressStream(flow->zstd_decoder, &out, &in);
    return advance(flow, in.pos, out.pos,
                   !ZSTD_isError(left) ? (!left && flow->finishes ? STEP_ENDED : STEP_GOES_ON)
                   : ZSTD_getErrorCode(left) == ZSTD_error_memory_allocation ? STEP_NO_MEMORY
                                                                             : STEP_INVALID);
}

static void end_zstd(struct flow *flow) {
    (void)(flow->encodes ? ZSTD_freeCCtx(flow->zstd_encoder) : ZSTD_freeDCtx(flow->zstd_decoder));
}

static const struct codec {
    const char *name;
    bool (*start)(struct flow *flow);
    enum step (*step)(struct flow *flow);
    void (*end)(struct flow *flow); /* Accepts one that did not start. */
} codecs[] = {
    [COMPRESSION_DEFLATE] = {"deflate", start_deflate, step_zlib, end_zlib},
    [COMPRESSION_LZMA] = {"lzma", start_lzma, step_xz, end_xz},
    [COMPRESSION_ZLIB] = {"zlib", start_zlib, step_zlib, end_zlib},
    [COMPRESSION_GZIP] = {"gzip", start_gzip, step_zlib, end_zlib},
    [COMPRESSION_BZIP2] = {"bzip2", start_bzip2, step_bzip2, end_bzip2},
    [COMPRESSION_XZ] = {"xz", start_xz, step_xz, end_xz},
    [COMPRESSION_ZSTD] = {"zstd", start_zstd, step_zstd, end_zstd},
};

enum compression compression_of(struct bytes prefix) {
    /* pzstd starts with a frame that readers skip. */
    bool is_skippable = prefix.size >= 4 && (load32(prefix.data) & ZSTD_MAGIC_SKIPPABLE_MASK) ==
                                                ZSTD_MAGIC_SKIPPABLE_START;
    if (text_take(&prefix, "BZh"))
        return bytes_start_with(bytes_from(prefix, 1), bytes_of_text("1AY&SY")) ? COMPRESSION_BZIP2
                                                                                : COMPRESSION_NONE;
    return text_take(&prefix, "\x1F\x8B\x08")                       ? COMPRESSION_GZIP
           : text_take(&prefix, "\3757zXZ")                         ? COMPRESSION_XZ
           : text_take(&prefix, "\x28\xB5\x2F\xFD") || is_skippable ? COMPRESSION_ZSTD
                                                                    : COMPRESSION_NONE;
}

struct read_ahead {
    struct thread *thread; /* While it runs, it alone has the flow. */
    uint8_t *rooms[2];
    unsigned turn;
    struct bytes ready;
    struct bytes next;
    bool has_failed; /* After `next`, which the reader still gets. */
    struct error error;
};

struct decoder {
    struct pool pool; /* Holds the decoder itself. */
    enum compression compression;
    struct flow flow;
    bool stops_at_first_end;
    bool has_ended;
    VECTOR(uint8_t) block;
    uint64_t taken;
    size_t rest;
    struct read_ahead ahead;
};

struct decoder *decoder_open(enum compression compression, struct bytes stored,
                             struct error *error) {
    struct pool pool = {0};
    struct decoder *decoder = POOL_NEW(&pool, struct decoder, 1, error);
    if (!decoder)
        return NULL;
    decoder->pool = pool;
    decoder->compression = compression;
    decoder->flow.in = stored;
    decoder->flow.finishes = true;
    decoder->rest = stored.size;
    if (!compression || codecs[compression].start(&decoder->flow))
        return decoder;
    decoder_close(decoder);
    (void)FAIL_NO_MEMORY(error);
    return NULL;
}

void decoder_stop_at_first_end(struct decoder *decoder) {
    decoder->stops_at_first_end = true;
    /* liblzma would go on by itself. Starting again allocates nothing. */
    if (decoder->compression == COMPRESSION_XZ)
        decoder->has_ended = lzma_stream_decoder(&decoder->flow.xz, XZ_MEMORY_LIMIT, 0) != LZMA_OK;
}

size_t decoder_rest(const struct decoder *decoder) {
    return decoder->rest;
}

/* Tapes and some uploads pad a stream with zeros. */
static bool go_past_end(struct decoder *decoder, struct error *error) {
    const struct codec *codec = &codecs[decoder->compression];
    decoder->has_ended = decoder->stops_at_first_end ||
                         decoder->compression == COMPRESSION_DEFLATE ||
                         bytes_are_zero(decoder->flow.in);
    if (decoder->has_ended)
        return true;
    codec->end(&decoder->flow);
    return codec->start(&decoder->flow) || FAIL_NO_MEMORY(error);
}

/* Fills the flow's room, or stops at the end of the stream. */
static bool decode(struct decoder *decoder, struct error *error) {
    const struct codec *codec = &codecs[decoder->compression];
    struct flow *flow = &decoder->flow;
    while (flow->room && !decoder->has_ended) {
        size_t before = flow->in.size + flow->room;
        enum step step = codec->step(flow);
        if (step == STEP_NO_MEMORY)
            return FAIL_NO_MEMORY(error);
        if (step == STEP_INVALID || (step == STEP_GOES_ON && flow->in.size + flow->room == before))
            return FAIL_DAMAGED(error, "its %s data is invalid or truncated", codec->name);
        if (step == STEP_ENDED && !go_past_end(decoder, error))
            return false;
    }
    return true;
}

static void decode_ahead(void *context) {
    struct decoder *decoder = context;
    struct read_ahead *ahead = &decoder->ahead;
    uint8_t *room = decoder->flow.out = ahead->rooms[ahead->turn++ % 2];
    decoder->flow.room = READ_AHEAD_SIZE;
    ahead->has_failed = !decode(decoder, &ahead->error);
    ahead->next = bytes_of(room, READ_AHEAD_SIZE - decoder->flow.room);
}

/* Leaves `ready` empty at the end of the stream. */
static bool take_batch(struct decoder *decoder, struct error *error) {
    struct read_ahead *ahead = &decoder->ahead;
    if (!ahead->rooms[0]) {
        if (!(ahead->rooms[0] = pool_alloc(&decoder->pool, 2, READ_AHEAD_SIZE, error)))
            return false;
        ahead->rooms[1] = ahead->rooms[0] + READ_AHEAD_SIZE;
        decode_ahead(decoder);
    }
    thread_join(ahead->thread);
    ahead->thread = NULL;
    ahead->ready = ahead->next;
    ahead->next.size = 0;
    decoder->rest = decoder->flow.in.size;
    if (ahead->has_failed && !ahead->ready.size) {
        *error = ahead->error;
        return false;
    }
    return ahead->has_failed || decoder->has_ended ||
           (ahead->thread = thread_start(decode_ahead, decoder, error));
}

static bool take_ahead(struct decoder *decoder, size_t size, struct bytes *taken,
                       struct error *error) {
    struct bytes *ready = &decoder->ahead.ready;
    size_t filled = 0;
    while (filled < size) {
        if (!ready->size && !take_batch(decoder, error))
            return false;
        size_t part = MIN(size - filled, ready->size);
        if (!part)
            break;
        memcpy(decoder->block.items + filled, ready->data, part);
        *ready = bytes_from(*ready, part);
        filled += part;
    }
    *taken = bytes_of(decoder->block.items, filled);
    return true;
}

bool decoder_take(struct decoder *decoder, size_t size, struct bytes *taken, struct error *error) {
    struct flow *flow = &decoder->flow;
    if (!decoder->compression) {
        *taken = bytes_of(flow->in.data, MIN(size, flow->in.size));
        flow->in = bytes_from(flow->in, size);
        decoder->rest = flow->in.size;
        return true;
    }
    if (!VECTOR_RESERVE(&decoder->pool, error, &decoder->block, size + 1))
        return false;
    if (decoder->taken >= READ_AHEAD_FROM)
        return take_ahead(decoder, size, taken, error);
    flow->out = decoder->block.items;
    flow->room = size;
    if (!decode(decoder, error))
        return false;
    *taken = bytes_of(decoder->block.items, size - flow->room);
    decoder->taken += taken->size;
    decoder->rest = flow->in.size;
    return true;
}

void decoder_close(struct decoder *decoder) {
    if (!decoder)
        return;
    thread_join(decoder->ahead.thread);
    if (decoder->compression)
        codecs[decoder->compression].end(&decoder->flow);
    struct pool pool = decoder->pool;
    pool_free(&pool);
}

bool decoder_peek_as(enum compression compression, struct bytes stored, bool is_followed,
                     uint8_t *room, size_t *size, struct error *error) {
    struct decoder *decoder = decoder_open(compression, stored, error);
    struct bytes start = {0};
    if (decoder && is_followed)
        decoder_stop_at_first_end(decoder);
    bool is_read = decoder && decoder_take(decoder, *size, &start, error);
    *size = start.size;
    if (start.size)
        memcpy(room, start.data, start.size);
    decoder_close(decoder);
    return is_read;
}

bool decoder_peek(struct bytes stored, uint8_t *room, size_t *size, struct error *error) {
    return decoder_peek_as(compression_of(stored), stored, false, room, size, error);
}

struct encoder {
    struct pool pool; /* Holds the encoder itself. */
    enum compression compression;
    struct flow flow;
    struct deflation deflation; /* gzip is made on all threads, a batch at a time. */
    uint64_t size;
    uint8_t *block;
};

static bool uses_flow(const struct encoder *encoder) {
    return encoder->compression > COMPRESSION_GZIP;
}

struct encoder *encoder_open(enum compression compression, struct draft *draft, unsigned threads,
                             const struct fatbin_callbacks *monitor, struct error *error) {
    /* No name and no time, so that the same content gives the same bytes. */
    static const uint8_t gzip_header[] = {0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF};
    bool is_gzip = compression == COMPRESSION_GZIP;
    struct pool pool = {0};
    uint8_t *block = pool_alloc(&pool, is_gzip ? GZIP_BATCH_SIZE : DECODER_BLOCK_SIZE, 1, error);
    struct encoder *encoder = block ? POOL_NEW(&pool, struct encoder, 1, error) : NULL;
    if (!encoder) {
        pool_free(&pool);
        return NULL;
    }
    encoder->pool = pool;
    encoder->compression = compression;
    encoder->flow.encodes = true;
    encoder->flow.threads = MIN(threads, THREAD_LIMIT);
    encoder->deflation = (struct deflation){draft, threads, monitor, .hurried = false};
    encoder->block = block;
    if (uses_flow(encoder)
            ? codecs[compression].start(&encoder->flow) || FAIL_NO_MEMORY(error)
            : !is_gzip || draft_append(draft, bytes_of(gzip_header, sizeof gzip_header), error))
        return encoder;
    encoder_close(encoder, false, error);
    return NULL;
}

static bool pump(struct encoder *encoder, struct bytes bytes, struct error *error) {
    struct flow *flow = &encoder->flow;
    flow->in = bytes;
    for (enum step step = STEP_GOES_ON; flow->finishes ? step != STEP_ENDED : flow->in.size > 0;) {
        flow->out = encoder->block;
        flow->room = DECODER_BLOCK_SIZE;
        step = codecs[encoder->compression].step(flow);
        if (step > STEP_ENDED)
            return FAIL_NO_MEMORY(error);
        if (!draft_append(encoder->deflation.draft,
                          bytes_of(encoder->block, DECODER_BLOCK_SIZE - flow->room), error))
            return false;
    }
    return true;
}

static bool add_to_batch(struct encoder *encoder, struct bytes part, struct error *error) {
    memcpy(encoder->block + encoder->size % GZIP_BATCH_SIZE, part.data, part.size);
    encoder->deflation.hurried = encoder->size >= DEFLATE_HURRIED_FROM;
    return (encoder->size + part.size) % GZIP_BATCH_SIZE ||
           deflate_append(&encoder->deflation, bytes_of(encoder->block, GZIP_BATCH_SIZE), false,
                          error);
}

bool encoder_write(struct encoder *encoder, struct bytes bytes, struct error *error) {
    while (bytes.size) {
        struct bytes part = bytes_of(bytes.data, MIN(bytes.size, MIB - encoder->size % MIB));
        if (!monitor_continue(encoder->deflation.monitor, error) ||
            !(uses_flow(encoder)     ? pump(encoder, part, error)
              : encoder->compression ? add_to_batch(encoder, part, error)
                                     : draft_append(encoder->deflation.draft, part, error)))
            return false;
        encoder->size += part.size;
        bytes = bytes_from(bytes, part.size);
    }
    return true;
}

static bool finish_gzip(struct encoder *encoder, struct error *error) {
    uint8_t trailer[8];
    if (!deflate_append(&encoder->deflation,
                        bytes_of(encoder->block, encoder->size % GZIP_BATCH_SIZE), true, error))
        return false;
    store32(trailer, encoder->deflation.crc);
    store32(trailer + 4, encoder->size);
    return draft_append(encoder->deflation.draft, bytes_of(trailer, sizeof trailer), error);
}

bool encoder_close(struct encoder *encoder, bool sound, struct error *error) {
    if (!encoder)
        return false;
    encoder->flow.finishes = true;
    sound = sound && (uses_flow(encoder) ? pump(encoder, bytes_of_text(""), error)
                                         : !encoder->compression || finish_gzip(encoder, error));
    if (uses_flow(encoder))
        codecs[encoder->compression].end(&encoder->flow);
    struct pool pool = encoder->pool;
    pool_free(&pool);
    return sound;
}
