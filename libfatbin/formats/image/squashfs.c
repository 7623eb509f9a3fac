/* A squashfs, on its own or as the root of Apptainer's SIF. A SIF is a header, a table of
 * descriptors, and the objects that those describe; all of it but the root and our own
 * SBOM is copied. */
#include "archive/squashfs.h"

#include "base/path.h"
#include "base/stream.h"
#include "base/text.h"
#include "fatbin/fatbin.h"
#include "formats/formats.h"
#include "formats/image/file_system.h"
#include "formats/records/files.h"
#include "formats/records/provenance.h"

static bool unpack(struct node *node, struct bytes stored, struct error *error) {
    struct unpacking unpacking = walk_members(node);
    return squashfs_unpack(stored, &unpacking, file_system_compare, error);
}

static bool append(struct node *node, struct bytes stored, struct draft *draft,
                   struct error *error) {
    const struct tree *tree = node->input->tree;
    struct squashfs_rewrite rewrite = {stored, &node->members, tree->source_date,
                                       tree->options.jobs, tree->monitor};
    struct image_origin origin = {path_name(node->location),
                                  .digest = digest_of(node->content->bytes)};
    return file_system_update_records(node, origin, error) &&
           squashfs_rewrite(&rewrite, draft, error);
}

static bool probe(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree, (void)location, (void)content;
    return true;
}

static bool bids_for_squashfs(struct bytes prefix) {
    return bytes_start_with(prefix, bytes_of_text(SQUASHFS_MAGIC));
}

/* What follows a squashfs, such as dm-verity's hashes or a signature, may vouch for it. */
static bool visit_squashfs(struct node *node, struct error *error) {
    enum {
        FIELD_BYTES_USED = 40
    };
    struct bytes stored = node->content->bytes;
    if (!unpack(node, stored, error))
        return false;
    if (!node->obstacle.present && !tree_has_flag(node->input->tree, FATBIN_DROP_SIGNATURE) &&
        !bytes_are_zero(bytes_from(stored, load64(stored.data + FIELD_BYTES_USED))))
        node->obstacle = (struct obstacle){true, FATBIN_REASON_SIGNED_ARCHIVE,
                                           "the data that follows its file system"};
    return true;
}

static bool rebuild_squashfs(struct node *node, struct draft *draft, struct error *error) {
    return append(node, node->content->bytes, draft, error);
}

const struct format squashfs_format = {
    .name = "squashfs",
    .is_file_system = true,
    .bids = bids_for_squashfs,
    .probe = probe,
    .visit = visit_squashfs,
    .is_metadata = file_system_is_metadata,
    .check_source = file_system_check_source,
    .rebuild = rebuild_squashfs,
    .audit = file_system_audit,
};

enum {
    HEADER_MAGIC = 32,
    HEADER_PROCESSOR = 45,
    HEADER_FREE_COUNT = 80,
    HEADER_COUNT = 88,
    HEADER_TABLE = 96,
    HEADER_DATA = 112,
    HEADER_DATA_SIZE = 120,
    HEADER_SIZE = 128,

    DESCRIPTOR_IS_USED = 4,
    DESCRIPTOR_ID = 5,
    DESCRIPTOR_GROUP = 9,
    DESCRIPTOR_OFFSET = 17,
    DESCRIPTOR_SIZE_OF_OBJECT = 25,
    DESCRIPTOR_PADDED_SIZE = 33,
    DESCRIPTOR_TIMES_AND_OWNER = 41,
    DESCRIPTOR_NAME = 73,
    DESCRIPTOR_FILE_SYSTEM = 201,
    DESCRIPTOR_SBOM_FORMAT = 201,
    DESCRIPTOR_ROLE = 205,
    DESCRIPTOR_SIZE = 585,

    OBJECT_PARTITION = 0x4004,
    OBJECT_SIGNATURE = 0x4005,
    OBJECT_SBOM = 0x4009,
    OBJECT_OCI_INDEX = 0x400A,
    SBOM_CYCLONEDX_JSON = 1,
    FILE_SYSTEM_SQUASHFS = 1,
    FILE_SYSTEM_EXT3 = 2,
    FILE_SYSTEM_FIRST_ENCRYPTED = 5,
    ROLE_ROOT = 2,
    OBJECT_ALIGNMENT = 4096,
};

struct sif {
    struct bytes table;
    const uint8_t *descriptor; /* Of the root. */
    struct bytes root;
    const uint8_t *sbom_descriptor; /* Of the copy of the root's provenance record; or NULL. */
    struct bytes sbom;
};

static bool bids_for_sif(struct bytes prefix) {
    return bytes_start_with(bytes_from(prefix, HEADER_MAGIC), bytes_of("SIF_MAGIC\0"
                                                                       "01",
                                                                       12));
}

static bool leave(struct node *node, const char *remedy, const char *cause, struct error *error) {
    (void)FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, remedy, "%s", cause);
    return node_add_unexamined(node, error, error);
}

/* ext3 is not compressed, so an overlay with no GPU code shows as that. */
static bool take_object(struct node *node, struct sif *sif, const uint8_t *descriptor,
                        struct error *error) {
    uint32_t type = load32(descriptor);
    uint32_t system = load32(descriptor + DESCRIPTOR_FILE_SYSTEM);
    uint64_t offset = load64(descriptor + DESCRIPTOR_OFFSET);
    struct bytes object;
    if (!bytes_slice(node->content->bytes, offset, load64(descriptor + DESCRIPTOR_SIZE_OF_OBJECT),
                     &object) ||
        object.data < sif->table.data + sif->table.size)
        return FAIL_DAMAGED(error, "it is truncated, or one of its objects is misplaced");
    if (type == OBJECT_SIGNATURE && !node->obstacle.present &&
        !tree_has_flag(node->input->tree, FATBIN_DROP_SIGNATURE))
        node->obstacle = (struct obstacle){true, FATBIN_REASON_SIGNED_ARCHIVE, "its signature"};
    if (type == OBJECT_OCI_INDEX)
        return leave(node, "patch the OCI image that it was made from", "it is an OCI-SIF", error);
    if (type == OBJECT_SBOM &&
        memcmp(descriptor + DESCRIPTOR_NAME, PROVENANCE_NAME, sizeof PROVENANCE_NAME) == 0) {
        sif->sbom_descriptor = descriptor;
        sif->sbom = object;
    }
    if (type != OBJECT_PARTITION)
        return true;
    if (system >= FILE_SYSTEM_FIRST_ENCRYPTED)
        return leave(node, "patch it before it is encrypted", "it is encrypted", error);
    if (system == FILE_SYSTEM_SQUASHFS && load32(descriptor + DESCRIPTOR_ROLE) == ROLE_ROOT &&
        !sif->descriptor) {
        sif->descriptor = descriptor;
        sif->root = object;
        return true;
    }
    return (system == FILE_SYSTEM_EXT3 && fatbin_find_sound(object) == object.size) ||
           leave(node, "take it out with apptainer sif dump, and name that or its files",
                 "it has a partition that is not its root's squashfs", error);
}

static bool visit_sif(struct node *node, struct error *error) {
    struct bytes stored = node->content->bytes;
    struct sif *sif = node->state = POOL_NEW(&node->input->pool, struct sif, 1, error);
    if (!sif)
        return false;
    if (stored.size < HEADER_SIZE || load64(stored.data + HEADER_COUNT) > stored.size ||
        load64(stored.data + HEADER_TABLE) < HEADER_SIZE ||
        !bytes_slice(stored, load64(stored.data + HEADER_TABLE),
                     load64(stored.data + HEADER_COUNT) * DESCRIPTOR_SIZE, &sif->table))
        return FAIL_DAMAGED(error, "its table of objects is invalid or truncated");
    for (size_t at = 0; at < sif->table.size; at += DESCRIPTOR_SIZE) {
        const uint8_t *descriptor = sif->table.data + at;
        if (descriptor[DESCRIPTOR_IS_USED] && !take_object(node, sif, descriptor, error))
            return false;
    }
    struct bytes processor = bytes_of(stored.data + HEADER_PROCESSOR, 2);
    node->image.is_container = true;
    node->image.system = text_is(processor, "02")   ? "x86_64"
                         : text_is(processor, "04") ? "aarch64"
                                                    : NULL;
    return !sif->descriptor || unpack(node, sif->root, error);
}

static void add_to_field(uint8_t *field, uint64_t amount) {
    store64(field, load64(field) + amount);
}

/* `header` is a copy of all that comes before the objects. */
static bool update_table(struct node *node, uint8_t *header, uint64_t growth, struct error *error) {
    const struct sif *sif = node->state;
    const uint8_t *old_header = node->content->bytes.data;
    uint8_t *root = header + (sif->descriptor - old_header);
    bool was_signed = false;
    for (size_t at = 0; at < sif->table.size; at += DESCRIPTOR_SIZE) {
        const uint8_t *old = sif->table.data + at;
        uint8_t *each = header + (old - old_header);
        if (!old[DESCRIPTOR_IS_USED])
            continue;
        was_signed |= load32(old) == OBJECT_SIGNATURE;
        if (load32(old) == OBJECT_SIGNATURE || old == sif->sbom_descriptor) {
            memset(each, 0, DESCRIPTOR_SIZE);
            add_to_field(header + HEADER_FREE_COUNT, 1);
        } else if (load64(old + DESCRIPTOR_OFFSET) > load64(root + DESCRIPTOR_OFFSET)) {
            add_to_field(each + DESCRIPTOR_OFFSET, growth);
        }
    }
    add_to_field(root + DESCRIPTOR_SIZE_OF_OBJECT, growth);
    add_to_field(root + DESCRIPTOR_PADDED_SIZE, growth);
    return !was_signed ||
           node_add_note(node, "its signature no longer holds, and was dropped", error);
}

/* It joins the root's group, so that a new signature covers it. An object's ID is its place. */
static bool append_sbom(struct node *node, uint8_t *header, struct draft *draft,
                        struct error *error) {
    const struct sif *sif = node->state;
    struct bytes text = file_system_provenance(node);
    uint8_t *table = header + load64(header + HEADER_TABLE);
    size_t at = 0;
    while (at < sif->table.size && table[at + DESCRIPTOR_IS_USED])
        at += DESCRIPTOR_SIZE;
    if (!text.size)
        return true;
    if (at == sif->table.size)
        return node_add_note(
            node, "its table of objects is full, so " PROVENANCE_NAME " lies only in its root",
            error);
    uint8_t *descriptor = memset(table + at, 0, DESCRIPTOR_SIZE);
    store32(descriptor, OBJECT_SBOM);
    descriptor[DESCRIPTOR_IS_USED] = 1;
    store32(descriptor + DESCRIPTOR_ID, at / DESCRIPTOR_SIZE + 1);
    store32(descriptor + DESCRIPTOR_GROUP, load32(sif->descriptor + DESCRIPTOR_GROUP));
    store64(descriptor + DESCRIPTOR_OFFSET, draft_size(draft));
    store64(descriptor + DESCRIPTOR_SIZE_OF_OBJECT, text.size);
    store64(descriptor + DESCRIPTOR_PADDED_SIZE, text.size);
    memcpy(descriptor + DESCRIPTOR_TIMES_AND_OWNER, sif->descriptor + DESCRIPTOR_TIMES_AND_OWNER,
           DESCRIPTOR_NAME - DESCRIPTOR_TIMES_AND_OWNER);
    memcpy(descriptor + DESCRIPTOR_NAME, PROVENANCE_NAME, sizeof PROVENANCE_NAME);
    store32(descriptor + DESCRIPTOR_SBOM_FORMAT, SBOM_CYCLONEDX_JSON);
    add_to_field(header + HEADER_FREE_COUNT, (uint64_t)-1);
    return draft_append(draft, text, error);
}

/* The root grows by whole blocks, so that the objects after it keep their alignment. */
static bool rebuild_sif(struct node *node, struct draft *draft, struct error *error) {
    const struct fatbin_callbacks *monitor = node->input->tree->monitor;
    const struct sif *sif = node->state;
    struct bytes stored = node->content->bytes;
    size_t start = (size_t)(sif->root.data - stored.data);
    size_t end = start + sif->root.size;
    size_t header_size = (size_t)(sif->table.data - stored.data) + sif->table.size;
    uint8_t *header =
        (uint8_t *)pool_copy(&node->input->pool, bytes_of(stored.data, header_size), error);
    if (!header || !stream_append(draft, bytes_of(stored.data, start), monitor, error) ||
        !append(node, sif->root, draft, error) ||
        !draft_append(draft, bytes_of(NULL, sif->root.size % OBJECT_ALIGNMENT), error))
        return false;
    if (!update_table(node, header, draft_size(draft) - end, error))
        return false;
    struct bytes rest = bytes_from(stored, end);
    if (sif->sbom_descriptor &&
        sif->sbom.data == rest.data + rest.size - MIN(sif->sbom.size, rest.size))
        rest.size -= MIN(sif->sbom.size, rest.size);
    if (!stream_append(draft, rest, monitor, error) || !append_sbom(node, header, draft, error))
        return false;
    store64(header + HEADER_DATA_SIZE, draft_size(draft) - load64(header + HEADER_DATA));
    return draft_overwrite(draft, 0, bytes_of(header, header_size), error);
}

static bool audit_sif(struct node *node, string_list *faults, struct error *error) {
    const struct sif *sif = node->state;
    if (!file_system_audit(node, faults, error))
        return false;
    return !sif->sbom_descriptor || !sif->descriptor ||
           bytes_equal(sif->sbom, file_system_provenance(node)) ||
           recorded_add_fault(&node->input->pool, faults, PROVENANCE_NAME,
                              "differs from the SBOM object of that name", error);
}

const struct format sif_format = {
    .name = "sif",
    .is_file_system = true,
    .bids = bids_for_sif,
    .probe = probe,
    .visit = visit_sif,
    .is_metadata = file_system_is_metadata,
    .check_source = file_system_check_source,
    .rebuild = rebuild_sif,
    .audit = audit_sif,
};
