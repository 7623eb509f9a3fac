#include "formats/records/checksums.h"

#include "base/path.h"
#include "base/table.h"
#include "base/text.h"

#include <openssl/md5.h>

enum {
    TEXT_SIZE = 2 * SHA512_DIGEST_LENGTH + 1
};

bool checksums_have_name(const char *path) {
    static const char *const globs[] = {
        "md5sum*",     "sha*sum*",    "checksum*",        "*.md5",       "*.md5sum",
        "*.sha1",      "*.sha1sum",   "*.sha256",         "*.sha256sum", "*.sha512",
        "*.sha512sum", "manifest.mf", "requirements*.txt"};
    char lower[256] = {0};
    const char *name = path_name(path);
    for (size_t i = 0; name[i] && i < sizeof lower - 1; i++)
        lower[i] = to_lower(name[i]);
    /* Not sha256sum, the program, nor checksum.py. */
    bool is_list = text_ends_with(lower, "sums") || text_ends_with(lower, ".txt");
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if ((is_list || !text_ends_with(globs[i], "*")) && name_matches(lower, globs[i]))
            return true;
    }
    return false;
}

#define DEFINE_HASH(name, NAME, state_type)                                                        \
    static void name(struct bytes content, uint8_t *digest) {                                      \
        state_type state;                                                                          \
        NAME##_Init(&state);                                                                       \
        NAME##_Update(&state, content.data, content.size);                                         \
        NAME##_Final(digest, &state);                                                              \
    }

DEFINE_HASH(md5, MD5, MD5_CTX)
DEFINE_HASH(sha1, SHA1, SHA_CTX)
DEFINE_HASH(sha256, SHA256, SHA256_CTX)
DEFINE_HASH(sha384, SHA384, SHA512_CTX)
DEFINE_HASH(sha512, SHA512, SHA512_CTX)

static const struct algorithm {
    size_t size;
    void (*hash)(struct bytes content, uint8_t *digest);
} algorithms[] = {{MD5_DIGEST_LENGTH, md5},
                  {SHA_DIGEST_LENGTH, sha1},
                  {SHA256_DIGEST_LENGTH, sha256},
                  {SHA384_DIGEST_LENGTH, sha384},
                  {SHA512_DIGEST_LENGTH, sha512}};

/* In hex of both cases, and in base 64. */
struct spellings {
    char texts[3][TEXT_SIZE];
};

static void spell(const struct algorithm *algorithm, struct bytes content,
                  struct spellings *spellings) {
    uint8_t digest[SHA512_DIGEST_LENGTH];
    algorithm->hash(content, digest);
    text_put_hex(spellings->texts[0], bytes_of(digest, algorithm->size));
    for (size_t i = 0; i < 2 * algorithm->size; i++)
        spellings->texts[1][i] =
            (char)(spellings->texts[0][i] & (is_letter(spellings->texts[0][i]) ? ~0x20 : ~0));
    text_put_base64(spellings->texts[2], bytes_of(digest, algorithm->size), "+/");
}

struct replacement {
    const struct member *member;
    const char *text;
    const struct replacement *next; /* Of another member that had the same content. */
};

struct listing {
    struct checksums *shared;
    const char *path;
    bool is_manifest;
};

static bool add_replacements(struct listing *listing, const struct algorithm *algorithm,
                             struct error *error) {
    FOR_EACH (member, listing->shared->members) {
        if (member->fate != MEMBER_CHANGES || !member->content)
            continue;
        struct spellings *pair = POOL_NEW(listing->shared->pool, struct spellings, 2, error);
        struct replacement *each =
            pair ? POOL_NEW(listing->shared->pool, struct replacement, COUNT_OF(pair->texts), error)
                 : NULL;
        if (!each)
            return false;
        spell(algorithm, member->content->bytes, &pair[0]);
        spell(algorithm, member->new_content, &pair[1]);
        for (size_t i = 0; i < COUNT_OF(pair->texts); i++) {
            each[i] = (struct replacement){
                member, pair[1].texts[i],
                table_get_text(&listing->shared->replacements, pair[0].texts[i])};
            if (!table_put_text(listing->shared->pool, &listing->shared->replacements,
                                pair[0].texts[i], &each[i], error))
                return false;
        }
    }
    return true;
}

/* Whether the line around the offset, or in a manifest its section, has the member's path. */
static bool names(const struct listing *listing, struct bytes text, size_t offset,
                  const struct member *member) {
    size_t start = offset;
    while (start && !(text.data[start - 1] == '\n' &&
                      (!listing->is_manifest ||
                       bytes_start_with(bytes_from(text, start), bytes_of_text("Name: ")))))
        start--;
    struct bytes around =
        bytes_of(text.data + start, bytes_find(text, offset, bytes_of_text("\n")) - start);
    size_t home = (size_t)(path_name(listing->path) - listing->path);
    const char *name = member->name + (strncmp(member->name, listing->path, home) == 0 ? home : 0);
    for (struct bytes word; text_take_word(&around, WHITE_SPACE "*()", &word);) {
        text_take(&word, "./");
        if (text_is(word, name) || text_is(word, member->name))
            return true;
    }
    return false;
}

static const char *find_replacement(const struct listing *listing, struct bytes text,
                                    struct bytes word) {
    const struct replacement *first = table_get(&listing->shared->replacements, word);
    if (first && !first->next &&
        !table_get(&listing->shared->staying, digest_bytes(&first->member->digest)))
        return first->text;
    for (const struct replacement *each = first; each; each = each->next) {
        if (names(listing, text, (size_t)(word.data - text.data), each->member))
            return each->text;
    }
    return first && !table_get(&listing->shared->staying, digest_bytes(&first->member->digest))
               ? first->text
               : NULL;
}

static bool replace_hashes(struct listing *listing, char *text, size_t size, struct error *error) {
    unsigned *known = &listing->shared->known_algorithms;
    for (size_t at = 0, length; at < size; at += MAX(length, 1)) {
        for (length = 0; is_letter(text[at + length]) || is_digit(text[at + length]) ||
                         is_one_of(text[at + length], "+/");)
            length++;
        /* Gigabytes are hashed only in a way that the file seems to use. */
        for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
            bool fits = length == 2 * algorithms[i].size ||
                        (length == (4 * algorithms[i].size + 2) / 3 &&
                         (listing->is_manifest || text[at + length] == '='));
            if (fits && !(*known >> i & 1) && !add_replacements(listing, &algorithms[i], error))
                return false;
            *known |= (unsigned)fits << i;
        }
        const char *replacement =
            find_replacement(listing, bytes_of(text, size), bytes_of(text + at, length));
        if (replacement)
            memcpy(text + at, replacement, length);
    }
    return true;
}

/* A manifest goes on after 72 bytes in a line that starts with a space. */
static size_t fold_at(const struct listing *listing, struct bytes text, size_t offset) {
    struct bytes rest = bytes_from(text, offset);
    return listing->is_manifest && (text_take(&rest, "\r\n ") || text_take(&rest, "\n "))
               ? text.size - offset - rest.size
               : 0;
}

bool checksums_update(struct checksums *checksums, const char *path, struct bytes *text,
                      struct error *error) {
    struct pool scratch = {0};
    struct listing listing = {checksums, path, .is_manifest = text_ends_with(path, ".MF")};
    char *updated = pool_copy(checksums->pool, *text, error);
    char *unfolded = updated ? POOL_NEW(&scratch, char, text->size + 1, error) : NULL;
    bool sound = unfolded != NULL;
    size_t size = 0;
    for (size_t i = 0, count = checksums->staying.count ? 0 : checksums->members->count;
         sound && i < count; i++) {
        const struct member *member = &checksums->members->items[i];
        sound = !member->is_file || member->fate == MEMBER_CHANGES ||
                table_put(checksums->pool, &checksums->staying, digest_bytes(&member->digest),
                          member, error);
    }
    for (size_t i = 0; sound && (i += fold_at(&listing, *text, i)) < text->size; i++)
        unfolded[size++] = updated[i];
    sound = sound && replace_hashes(&listing, unfolded, size, error);
    for (size_t i = 0, next = 0; sound && (i += fold_at(&listing, *text, i)) < text->size; i++)
        updated[i] = unfolded[next++];
    pool_free(&scratch);
    text->data = (const uint8_t *)updated;
    return sound;
}
