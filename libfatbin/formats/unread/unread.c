/* Archives that we know by their content and cannot open, so that none passes for empty. */
#include "base/text.h"
#include "fatbin/fatbin.h"
#include "formats/formats.h"
#include "object/interface.h"
#include "sidecar/loose_ptx.h"
#include "sidecar/ptx_text.h"

/* So much of a compressed stream all but surely has a zero byte, which no text has. */
#define SMALLEST_PAYLOAD (4 * KIB)
#define CABINET_MAGIC "MSCF\0\0\0\0"
/* A magic may have zero bytes. */
#define MAGIC(text)                                                                                \
    { (const uint8_t *)(text), sizeof(text) - 1 }

static bool has_payload(struct bytes script) {
    return script.size > SMALLEST_PAYLOAD &&
           memchr(script.data + script.size - SMALLEST_PAYLOAD, 0, SMALLEST_PAYLOAD);
}

/* Two bytes of magic occur by chance in any data, as do the short marks of compressed streams. */
static bool shows_fatbin(struct bytes content) {
    return fatbin_find_sound(content) < content.size;
}

/* For a kind that does not compress its members: any code shows, or any archive that may hide some.
 */
static bool shows_code(struct bytes content) {
    static const char *const marks[] = {
        PTX_TEXT_START, "PK\3\4",           "\x1F\x8B\x08", "\3757zXZ",
        "1AY&SY",       "\x28\xB5\x2F\xFD", "hsqs",         "7z\xBC\xAF\x27\x1C"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (text_contains(content, marks[i]))
            return true;
    }
    return shows_fatbin(content);
}

/* Office documents have the same container as Windows's installers. */
static bool has_cabinet(struct bytes content) {
    return bytes_find(content, 0, (struct bytes)MAGIC(CABINET_MAGIC)) < content.size;
}

/* The format has no magic but its usual settings, so the rest of the header must fit too. */
static bool has_lzma_header(struct bytes content) {
    if (content.size < 14)
        return false;
    uint32_t dictionary_size = load32(content.data + 1);
    uint64_t size = load64(content.data + 5);
    return __builtin_popcount(dictionary_size) == 1 && !content.data[13] &&
           (size == UINT64_MAX || (size >= content.size / 2 && size < 256 * GIB));
}

/* Text may start with zlib's two bytes, so only a stream that is sound and starts as code counts.
 */
static bool has_code_in_zlib(struct bytes content) {
    struct error ignored;
    uint8_t room[MEMBER_PREFIX_SIZE];
    struct bytes start = {room, sizeof room};
    if (!decoder_peek_as(COMPRESSION_ZLIB, content, false, room, &start.size, &ignored))
        return !error_is_the_inputs(&ignored);
    return object_may_recognise(start) || loose_ptx_starts(start);
}

#define ZLIB_KIND(mark)                                                                            \
    { MAGIC(mark), 0, "compressed with zlib", .may_hold_code = has_code_in_zlib }

static const struct kind {
    struct bytes magic;
    size_t offset;
    const char *title;
    bool (*may_hold_code)(struct bytes content); /* NULL if it always may. */
    enum compression compression;                /* Set if the start of its content tells more. */
} kinds[] = {
    {MAGIC(DEBIAN_MAGIC), 0, .title = "a Debian package"},
    {MAGIC("07070"), 0, "a cpio archive", .may_hold_code = shows_code},
    {MAGIC("\xC7\x71"), 0, "a cpio archive", .may_hold_code = shows_fatbin},
    {MAGIC("7z\xBC\xAF\x27\x1C"), 0, .title = "a 7z archive"},
    {MAGIC("Rar!\x1A\x07"), 0, .title = "a RAR archive"},
    {MAGIC("\xED\xAB\xEE\xDB"), 0, .title = "an RPM package"},
    {MAGIC(CABINET_MAGIC), 0, .title = "a cabinet"},
    {MAGIC("\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1"), 0, "a Windows installer",
     .may_hold_code = has_cabinet},
    {MAGIC("MSWIM\0\0\0"), 0, .title = "a Windows image"},
    {MAGIC("xar!\0"), 0, .title = "a xar archive"},
    {MAGIC("7kSt\xA0\x31\x83\xD3"), 0, .title = "a ZPAQ archive"},
    {MAGIC("\x0D\0\0\0\0\0\0\0nix-archive-1"), 0, "a Nix archive", .may_hold_code = shows_code},
    {MAGIC("PK\7\10PK"), 0, .title = "a part of a split zip"},
    {MAGIC("\x04\x22\x4D\x18"), 0, .title = "compressed with LZ4"},
    {MAGIC("\x02\x21\x4C\x18"), 0, .title = "compressed with LZ4"},
    {MAGIC("LZIP\x01"), 0, .title = "compressed with lzip"},
    {MAGIC("\x89LZO\0\r\n"), 0, .title = "compressed with lzop"},
    {MAGIC("LRZI\0"), 0, .title = "compressed with lrzip"},
    {MAGIC("\xFF\x06\0\0sNaPpY"), 0, .title = "compressed with Snappy"},
    {MAGIC("\x1F\x9D\x90"), 0, .title = "compressed with compress"},
    {MAGIC("\x5D\0"), 0, "compressed with lzma", has_lzma_header, COMPRESSION_LZMA},
    ZLIB_MARKS(ZLIB_KIND),
    {MAGIC("#!/usr/bin/env run-singularity\n"), 0, .title = "an image of Singularity 2"},
    {MAGIC("#!"), 0, "a script with data appended, such as an installer",
     .may_hold_code = has_payload},
    {MAGIC("QFI\xFB"), 0, .title = "a QEMU disk image"},
    {MAGIC("KDMV\1\0\0\0"), 0, .title = "a VMware disk image"},
    {MAGIC("KDMV\3\0\0\0"), 0, .title = "a VMware disk image"},
    {MAGIC("vhdxfile"), 0, "a Hyper-V disk image", .may_hold_code = shows_code},
    {MAGIC("DWARFS\2"), 0, .title = "a DwarFS file system"},
    {MAGIC("\x45\x3D\xCD\x28"), 0, .title = "a cramfs file system"},
    {MAGIC("XFSB\0"), 0, "an XFS file system", .may_hold_code = shows_code},
    {MAGIC("\xE2\xE1\xF5\xE0"), 1024, .title = "an EROFS file system"},
    {MAGIC("\x53\xEF"), 1080, "an ext file system", .may_hold_code = shows_code},
    {MAGIC("\1CD001"), 32768, "an ISO image", .may_hold_code = shows_code},
    {MAGIC("\x55\xAA"), 510, "a disk image", .may_hold_code = shows_fatbin},
};

static const struct kind *kind_of(struct bytes content) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (bytes_start_with(bytes_from(content, kinds[i].offset), kinds[i].magic))
            return &kinds[i];
    }
    return NULL;
}

/* File systems whose magic lies further in leave their first sector empty, for a boot loader. */
static bool bids(struct bytes prefix) {
    prefix.size = MIN(prefix.size, MEMBER_PREFIX_SIZE);
    return kind_of(prefix) || (prefix.size == MEMBER_PREFIX_SIZE && bytes_are_zero(prefix));
}

/* As with the streams that we do open, the start of the content tells. joblib's tests have such
 * files, and so has every environment with scikit-learn. */
static bool start_may_be_wanted(const struct tree *tree, const char *location,
                                enum compression compression, struct bytes content) {
    struct error ignored;
    uint8_t room[MEMBER_PREFIX_SIZE];
    struct bytes start = {room, sizeof room};
    return !decoder_peek_as(compression, content, false, room, &start.size, &ignored) ||
           walk_may_want(tree, location, start);
}

static bool probe(const struct tree *tree, const char *location, struct bytes content) {
    const struct kind *kind = kind_of(content);
    if (!kind || (kind->may_hold_code && !kind->may_hold_code(content)))
        return false;
    return !kind->compression || start_may_be_wanted(tree, location, kind->compression, content);
}

static bool visit(struct node *node, struct error *error) {
    return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                     "unpack it and name the result, or pass it over with --exclude",
                     "it is %s, which fatpatch does not open",
                     kind_of(node->content->bytes)->title);
}

const struct format unread_format = {
    .name = "archive",
    .bids = bids,
    .probe = probe,
    .visit = visit,
};
