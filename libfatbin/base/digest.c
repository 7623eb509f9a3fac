#include "base/digest.h"

#include "base/file.h"

#include <nettle/base16.h>

struct hasher hasher_start(void) {
    struct hasher hasher;
#ifdef HAVE_LIBCRYPTO
    SHA256_Init(&hasher.state);
#else
    sha256_init(&hasher.state);
#endif
    return hasher;
}

void hasher_add(struct hasher *hasher, struct bytes bytes) {
    if (!bytes.size)
        return;
#ifdef HAVE_LIBCRYPTO
    SHA256_Update(&hasher->state, bytes.data, bytes.size);
#else
    sha256_update(&hasher->state, bytes.size, bytes.data);
#endif
}

void hasher_add_field(struct hasher *hasher, struct bytes bytes) {
    uint64_t size = bytes.size;
    hasher_add(hasher, bytes_of(&size, sizeof size));
    hasher_add(hasher, bytes);
}

struct digest hasher_finish(struct hasher *hasher) {
    struct digest digest;
#ifdef HAVE_LIBCRYPTO
    SHA256_Final(digest.bytes, &hasher->state);
#else
    sha256_digest(&hasher->state, sizeof digest.bytes, digest.bytes);
#endif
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

struct digest_text digest_hex(const struct digest *digest) {
    struct digest_text hex = {{0}};
    base16_encode_update(hex.text, sizeof digest->bytes, digest->bytes);
    return hex;
}
