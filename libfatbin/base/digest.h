/* SHA-256. */
#ifndef BASE_DIGEST_H
#define BASE_DIGEST_H

#include "base/bytes.h"
#include "base/error.h"

/* OpenSSL's older calls are used, since they neither allocate nor fail. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

enum {
    DIGEST_SIZE = 32,
    MD5_HEX_LENGTH = 32,
};

struct digest {
    uint8_t bytes[DIGEST_SIZE];
};

struct digest_text {
    char text[2 * DIGEST_SIZE + 1];
};

struct hasher {
    SHA256_CTX state;
};

struct hasher hasher_start(void);
void hasher_add(struct hasher *hasher, struct bytes bytes);
/* The same, but bytes whose data is NULL are zeros. */
void hasher_add_piece(struct hasher *hasher, struct bytes piece);
/* Adds the length too, so that the border between two fields is part of the hash. */
void hasher_add_field(struct hasher *hasher, struct bytes bytes);
struct digest hasher_finish(struct hasher *hasher);

struct digest digest_of(struct bytes bytes);
bool file_digest(const char *path, struct digest *digest, struct error *error);
struct digest_text digest_hex(const struct digest *digest);

/* Only for formats that still ask for MD5 or SHA-1. */
struct digest_text md5_hex_of(struct bytes bytes);
struct digest_text sha1_hex_of(struct bytes bytes);

static inline struct bytes digest_bytes(const struct digest *digest) {
    return bytes_of(digest->bytes, sizeof digest->bytes);
}

static inline bool digest_is(struct digest digest, struct bytes expected) {
    return bytes_equal(digest_bytes(&digest), expected);
}

#endif
