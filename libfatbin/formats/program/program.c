/* A program that carries an archive: one of PyInstaller's, an AppImage, a launcher with a zip, or a
 * self-extracting archive. It is only read, since the program finds its archive by rules of its
 * own. */
#include "archive/pyinstaller.h"
#include "archive/squashfs.h"
#include "archive/zip.h"
#include "formats/formats.h"
#include "object/embedded.h"

enum kind {
    KIND_NONE,
    KIND_PYINSTALLER,
    KIND_ZIP,
    KIND_SQUASHFS,
    KIND_OTHER,
};

enum {
    SQUASHFS_FIELD_VERSION = 28,
    SQUASHFS_VERSION = 4,
};

static struct bytes find_squashfs(struct bytes payload) {
    size_t at = 0;
    while ((at = bytes_find(payload, at, bytes_of_text(SQUASHFS_MAGIC))) < payload.size) {
        struct bytes version;
        if (bytes_slice(payload, at + SQUASHFS_FIELD_VERSION, sizeof(uint32_t), &version) &&
            load32(version.data) == SQUASHFS_VERSION)
            break;
        at++;
    }
    return bytes_from(payload, at);
}

static struct bytes skip_zeros(struct bytes bytes) {
    static const struct byte_pair not_zero = {.lowest = 1, .spread = UINT8_MAX - 1};
    return bytes_from(bytes, bytes_find_pair(bytes, 0, not_zero));
}

static enum kind find_archive(const struct tree *tree, struct bytes file, struct bytes *archive) {
    struct bytes payload = *archive = embedded_payload(file);
    if (!payload.size)
        return KIND_NONE;
    if (pyinstaller_is_in(payload))
        return KIND_PYINSTALLER;
    struct bytes unpadded = *archive = skip_zeros(payload);
    if (!unpadded.size)
        return KIND_NONE;
    const struct format *format = walk_probe(tree, "", unpadded);
    if (format == &squashfs_format)
        return KIND_SQUASHFS;
    /* A zip is found by its end, which may be that of another archive's last member. */
    bool holds_others = format == &tar_format || format == &ar_format;
    size_t start = (size_t)(payload.data - file.data);
    if (!holds_others && zip_find_start(bytes_of(file.data, start + payload.size), start, archive))
        return KIND_ZIP;
    /* One compressed binary is loose code, which a store can serve. */
    if (format && format != &compressed_format)
        return KIND_OTHER;
    *archive = find_squashfs(unpadded);
    return archive->size ? KIND_SQUASHFS : KIND_NONE;
}

static bool probe(const struct tree *tree, const char *location, struct bytes content) {
    (void)location;
    struct bytes archive;
    return find_archive(tree, content, &archive) != KIND_NONE;
}

/* It becomes the only member, and is walked like any archive in an archive. */
static bool offer_whole(struct node *node, struct bytes archive, const struct unpacking *unpacking,
                        struct error *error) {
    struct member member = {"archive", "archive", .is_file = true, .size = archive.size};
    member.content = blob_slice(node->content, archive, error);
    return member.content && member_offer(unpacking, &member, error);
}

static bool visit(struct node *node, struct error *error) {
    struct unpacking unpacking = walk_members(node);
    struct bytes archive;
    struct zip zip;
    node->obstacle = (struct obstacle){true, FATBIN_REASON_BUNDLED, NULL};
    switch (find_archive(node->input->tree, node->content->bytes, &archive)) {
    case KIND_PYINSTALLER:
        return pyinstaller_unpack(archive, &unpacking, error);
    case KIND_ZIP:
        return zip_open(unpacking.pool, archive, node->budget, &zip, error) &&
               zip_unpack(&zip, node->content, &unpacking, error);
    case KIND_SQUASHFS:
        return squashfs_unpack(archive, &unpacking, strcmp, error);
    default:
        return offer_whole(node, archive, &unpacking, error);
    }
}

const struct format program_format = {
    .name = "program",
    .is_in_object = true,
    .probe = probe,
    .visit = visit,
};
