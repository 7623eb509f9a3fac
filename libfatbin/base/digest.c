#include "base/digest.h"

#include "base/file.h"
#include "base/text.h"

#include <openssl/md5.h>

struct hasher hasher_start(void) {
    struct hasher hasher;
    SHA256_Init(&hasher.state);
    return hasher;
}

void hasher_add(struct hasher *hasher, struct bytes bytes) {
    SHA256_Update(&hasher->state, bytes.data, bytes.size);
}

void hasher_add_piece(struct hasher *hasher, struct bytes piece) {
    static const uint8_t zeros[4 * KIB];
    if (piece.data)
        hasher_add(hasher, piece);
    for (uint64_t left = piece.data ? 0 : piece.size; left; left -= MIN(left, sizeof zeros))
        hasher_add(hasher, bytes_of(zeros, MIN(left, sizeof zeros)));
}

void hasher_add_field(struct hasher *hasher, struct bytes bytes) {
    uint64_t size = bytes.size;
    hasher_add(hasher, bytes_of(&size, sizeof size));
    hasher_add(hasher, bytes);
}

struct digest hasher_finish(struct hasher *hasher) {
    struct digest digest;
    SHA256_Final(digest.bytes, &hasher->state);
    return digest;
}

struct digest digest_of(struct bytes bytes) {
    struct hasher hasher = hasher_start();
    hasher_add(&hasher, bytes);
    return hasher_finish(&hasher);
}

bool file_digest(const char *path, struct digest *digest, struct error *error) {
    struct mapping file;
    if (!file_map(path, &file, error))
        return false;
    *digest = digest_of(file.bytes);
    file_unmap(&file);
    return true;
}

struct digest_text md5_hex_of(struct bytes bytes) {
    MD5_CTX state;
    uint8_t digest[MD5_DIGEST_LENGTH];
    struct digest_text hex = {{0}};
    MD5_Init(&state);
    MD5_Update(&state, bytes.data, bytes.size);
    MD5_Final(digest, &state);
    text_put_hex(hex.text, bytes_of(digest, sizeof digest));
    return hex;
}

struct digest_text digest_hex(const struct digest *digest) {
    struct digest_text hex = {{0}};
    text_put_hex(hex.text, digest_bytes(digest));
    return hex;
}

struct digest_text sha1_hex_of(struct bytes bytes) {
    SHA_CTX state;
    uint8_t hash[SHA_DIGEST_LENGTH];
    struct digest_text hex;
    SHA1_Init(&state);
    SHA1_Update(&state, bytes.data, bytes.size);
    SHA1_Final(hash, &state);
    text_put_hex(hex.text, bytes_of(hash, sizeof hash));
    return hex;
}
