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
    KIND_UPX,
    KIND_NSIS,
};

enum {
    SQUASHFS_FIELD_VERSION = 28,
    SQUASHFS_VERSION = 4,
    NSIS_ALIGNMENT = 512,
    NSIS_FLAG_UNINSTALLER = 1,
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

/* An uninstaller has the same form, and lies in every conda installation on Windows. */
static bool is_nsis_installer(struct bytes file, struct bytes payload) {
    struct bytes header = bytes_from(payload, (size_t)(file.data - payload.data) % NSIS_ALIGNMENT);
    return bytes_start_with(bytes_from(header, sizeof(uint32_t)),
                            bytes_of_text("\xEF\xBE\xAD\xDENullsoftInst")) &&
           !(load32(header.data) & NSIS_FLAG_UNINSTALLER);
}

static enum kind find_archive(const struct tree *tree, struct bytes file, struct bytes *archive) {
    struct bytes payload = *archive = embedded_payload(file);
    if (payload.size && pyinstaller_is_in(payload))
        return KIND_PYINSTALLER;
    if (embedded_is_packed(file))
        return KIND_UPX;
    if (is_nsis_installer(file, payload))
        return KIND_NSIS;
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
    case KIND_UPX:
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                         "unpack it with 'upx -d', or pass it over with --exclude",
                         "it is packed with UPX, which fatpatch does not undo");
    case KIND_NSIS:
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                         "install it and name the result, or pass it over with --exclude",
                         "it is an NSIS installer, which fatpatch does not open");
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
