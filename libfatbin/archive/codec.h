/* Compressed streams, read and written a block at a time. */
#ifndef ARCHIVE_CODEC_H
#define ARCHIVE_CODEC_H

#include "base/draft.h"

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_DEFLATE, /* With no header, as in a zip. It is never guessed, and only read. */
    COMPRESSION_LZMA,    /* The format before xz. The same holds for it. */
    COMPRESSION_ZLIB,    /* And for this. */
    COMPRESSION_GZIP,
    COMPRESSION_BZIP2,
    COMPRESSION_XZ,
    COMPRESSION_ZSTD,
};

enum {
    DECODER_BLOCK_SIZE = 256 * 1024
};

/* zlib's usual first bytes, as rows of a table. They also occur by chance. */
#define ZLIB_MARKS(row) row("\x78\x01"), row("\x78\x5E"), row("\x78\x9C"), row("\x78\xDA")

enum compression compression_of(struct bytes prefix);

struct decoder;
/* Streams that follow each other, as parallel compressors write them, read as one. */
struct decoder *decoder_open(enum compression compression, struct bytes stored,
                             struct error *error);
/* For a stream that other data follows. */
void decoder_stop_at_first_end(struct decoder *decoder);
/* How many of the stored bytes follow the stream. It is exact only once that has been read to its
 * end. */
size_t decoder_rest(const struct decoder *decoder);
/* Gives the next `size` bytes, at most DECODER_BLOCK_SIZE, or fewer at the end. They last until
 * the next call. Only at the end have all checksums been tested. */
bool decoder_take(struct decoder *decoder, size_t size, struct bytes *taken, struct error *error);
/* Accepts NULL. */
void decoder_close(struct decoder *decoder);
/* Copies the first *size bytes of a stream of any compression, and sets *size to how many. */
bool decoder_peek(struct bytes stored, uint8_t *room, size_t *size, struct error *error);
/* The same where the compression is known. `is_followed` says that other data may follow. */
bool decoder_peek_as(enum compression compression, struct bytes stored, bool is_followed,
                     uint8_t *room, size_t *size, struct error *error);

struct encoder;
/* The bytes do not depend on the number of threads. */
struct encoder *encoder_open(enum compression compression, struct draft *draft, unsigned threads,
                             const struct fatbin_callbacks *monitor, struct error *error);
bool encoder_write(struct encoder *encoder, struct bytes bytes, struct error *error);
/* Ends the stream if all is `sound` so far, and frees the encoder, which may be NULL. */
bool encoder_close(struct encoder *encoder, bool sound, struct error *error);

#endif
