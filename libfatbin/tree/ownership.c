#include "tree/ownership.h"

#include "base/path.h"
#include "base/text.h"
#include "tree/format.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
    /* DVC gives the first two digits of an MD5 to the directory. */
    SHORTEST_HASH = 30
};

/* git-annex's objects are listed for bare repositories, whose own names are free. */
static const char *const repositories[] = {".git",     ".hg",      ".sl",          ".jj",  ".svn",
                                           ".bzr",     "_darcs",   ".pijul",       "_MTN", ".dvc",
                                           ".plastic", "CVS/Base", "annex/objects"};

static bool ends_in_repository(struct bytes path) {
    for (size_t i = 0; i < COUNT_OF(repositories); i++) {
        struct bytes name = bytes_of_text(repositories[i]);
        if (path.size < name.size)
            continue;
        size_t start = path.size - name.size;
        if ((!start || path.data[start - 1] == '/') &&
            path_bytes_equal(bytes_from(path, start), name))
            return true;
    }
    return false;
}

bool ownership_is_repository(const char *directory) {
    return ends_in_repository(bytes_of_text(directory));
}

static bool lies_in_repository(const char *path) {
    for (const char *end = strchr(path, '/'); end; end = strchr(end + 1, '/')) {
        if (ends_in_repository(bytes_of(path, (size_t)(end - path))))
            return true;
    }
    return false;
}

/* Stores give their files nothing but a hash, perhaps with its algorithm. Any algorithm counts, so
 * the content is not asked. */
static bool is_only_a_hash(const char *name) {
    static const char *const algorithms[] = {"sha1", "sha256", "sha512", "blake3", "md5"};
    /* git-annex's keys are of the form SHA256E-s1024--HASH.so. */
    if (name_matches(name, "*-s*--*") && is_letter(name[0]) && name[0] != to_lower(name[0]))
        return strspn(strstr(name, "--") + 2, HEX_DIGITS) >= SHORTEST_HASH;
    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        size_t length = strlen(algorithms[i]);
        if (text_starts_with(name, algorithms[i]) && is_one_of(name[length], "-_:"))
            name += length + 1;
    }
    size_t digits = strspn(name, HEX_DIGITS);
    /* pnpm marks its executables. */
    return digits >= SHORTEST_HASH && (!name[digits] || strcmp(name + digits, "-exec") == 0);
}

/* The first long run of digits in the file's name, or else in that of its directory. */
static struct bytes stated_hash(const char *path) {
    struct bytes found = {0};
    const char *name = path_name(path);
    const char *at = name > path ? name - 1 : path;
    while (at > path && at[-1] != '/')
        at--;
    while (*at) {
        size_t digits = strspn(at, HEX_DIGITS);
        if (digits >= SHORTEST_HASH)
            found = bytes_of(at, digits);
        if (digits >= SHORTEST_HASH && at >= name)
            break;
        at += MAX(digits, 1);
    }
    return found;
}

static bool spells(struct bytes stated, struct digest_text hash) {
    return stated.size && bytes_find(bytes_of_text(hash.text), 0, stated) < strlen(hash.text);
}

/* Elsewhere in a name a hash is mostly of something else, such as the source that a JIT cache
 * compiled, or the library before delvewheel renamed it. */
static bool states_own_hash(const char *path, struct bytes content) {
    struct bytes stated = stated_hash(path);
    if (!stated.size)
        return false;
    struct digest digest = digest_of(content);
    if (spells(stated, digest_hex(&digest)))
        return true;
    if (stated.size <= (size_t)2 * SHA_DIGEST_LENGTH && spells(stated, sha1_hex_of(content)))
        return true;
    return stated.size <= MD5_HEX_LENGTH && spells(stated, md5_hex_of(content));
}

/* The result of a file that the user named goes elsewhere with -o, as a package's always does. */
static bool is_only_read(const struct node *file) {
    const struct input *input = file->input;
    if (input->is_earlier_output && !file->parent)
        return true;
    bool is_named = !file->parent && !input->source.parent;
    return is_named && (input->source.output_dir || format_is_package(file->format));
}

/* A patched file that has its original's hash as its name is wrong until it is restored. */
static bool is_being_mended(const struct node *file) {
    const struct tree *tree = file->input->tree;
    struct bytes stated = stated_hash(file->location);
    if (!tree->restores || !file->is_object || !stated.size)
        return false;
    struct digest original;
    return tree->handler->find_original_digest(file, &original) &&
           spells(stated, digest_hex(&original));
}

void ownership_find_obstacle(struct node *file) {
    /* The remedy for a file outside is to name it, which would not help here. */
    bool has_other = file->obstacle.present && file->obstacle.reason != FATBIN_REASON_OUTSIDE;
    const char *path = file->location;
    if (has_other || is_only_read(file) || is_being_mended(file))
        return;
    if (lies_in_repository(path))
        file->obstacle = (struct obstacle){true, FATBIN_REASON_IN_REPOSITORY, NULL};
    else if (is_only_a_hash(path_name(path)) || states_own_hash(path, file->content->bytes))
        file->obstacle = (struct obstacle){true, FATBIN_REASON_NAMED_BY_HASH, NULL};
}
