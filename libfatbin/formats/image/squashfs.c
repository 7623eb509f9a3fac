/* A squashfs, on its own or as the root of Apptainer's SIF. A SIF is a header, a table of
 * descriptors, and the objects that those describe; all of it but the root is copied. */
#include "archive/squashfs.h"

#include "base/stream.h"
#include "base/text.h"
#include "fatbin/fatbin.h"
#include "formats/formats.h"
#include "formats/image/file_system.h"
#include "formats/records/archive_records.h"

static bool unpack(struct node *node, struct bytes stored, struct error *error) {
    struct unpacking unpacking = walk_members(node);
    return squashfs_unpack(stored, &unpacking, file_system_compare, error);
}

static bool append(struct node *node, struct bytes stored, struct draft *draft,
                   struct error *error) {
    const struct tree *tree = node->input->tree;
    struct squashfs_rewrite rewrite = {stored, &node->members, tree->source_date,
                                       tree->options.jobs, tree->monitor};
    return archive_records_update(node, &(struct recorded_files){.pool = &node->input->pool},
                                  error) &&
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
    .rebuild = rebuild_squashfs,
    .audit = archive_records_audit,
};

enum {
    HEADER_MAGIC = 32,
    HEADER_PROCESSOR = 45,
    HEADER_FREE_COUNT = 80,
    HEADER_COUNT = 88,
    HEADER_TABLE = 96,
    HEADER_DATA_SIZE = 120,
    HEADER_SIZE = 128,

    DESCRIPTOR_IS_USED = 4,
    DESCRIPTOR_OFFSET = 17,
    DESCRIPTOR_SIZE_OF_OBJECT = 25,
    DESCRIPTOR_PADDED_SIZE = 33,
    DESCRIPTOR_FILE_SYSTEM = 201,
    DESCRIPTOR_ROLE = 205,
    DESCRIPTOR_SIZE = 585,

    OBJECT_PARTITION = 0x4004,
    OBJECT_SIGNATURE = 0x4005,
    OBJECT_OCI_INDEX = 0x400A,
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

/* The field is given by its place in the input. */
static bool add_to_field(const struct node *node, const uint8_t *field, uint64_t amount,
                         struct draft *draft, struct error *error) {
    uint8_t sum[sizeof amount];
    store64(sum, load64(field) + amount);
    return draft_overwrite(draft, (uint64_t)(field - node->content->bytes.data),
                           bytes_of(sum, sizeof sum), error);
}

static bool update_table(struct node *node, uint64_t growth, struct draft *draft,
                         struct error *error) {
    static const uint8_t unused[DESCRIPTOR_SIZE];
    const struct sif *sif = node->state;
    const uint8_t *header = node->content->bytes.data;
    uint64_t dropped = 0;
    bool updated = true;
    for (size_t at = 0; updated && at < sif->table.size; at += DESCRIPTOR_SIZE) {
        const uint8_t *each = sif->table.data + at;
        if (!each[DESCRIPTOR_IS_USED])
            continue;
        dropped += load32(each) == OBJECT_SIGNATURE;
        if (load32(each) == OBJECT_SIGNATURE)
            updated = draft_overwrite(draft, (uint64_t)(each - header),
                                      bytes_of(unused, sizeof unused), error);
        else if (load64(each + DESCRIPTOR_OFFSET) > load64(sif->descriptor + DESCRIPTOR_OFFSET))
            updated = add_to_field(node, each + DESCRIPTOR_OFFSET, growth, draft, error);
    }
    const uint8_t *sizes[] = {sif->descriptor + DESCRIPTOR_SIZE_OF_OBJECT,
                              sif->descriptor + DESCRIPTOR_PADDED_SIZE, header + HEADER_DATA_SIZE};
    for (size_t i = 0; updated && i < COUNT_OF(sizes); i++)
        updated = add_to_field(node, sizes[i], growth, draft, error);
    if (!updated || !add_to_field(node, header + HEADER_FREE_COUNT, dropped, draft, error))
        return false;
    return !dropped || node_add_note(node, "its signature no longer holds, and was dropped", error);
}

/* The root grows by whole blocks, so that the objects after it keep their alignment. */
static bool rebuild_sif(struct node *node, struct draft *draft, struct error *error) {
    const struct fatbin_callbacks *monitor = node->input->tree->monitor;
    const struct sif *sif = node->state;
    struct bytes stored = node->content->bytes;
    size_t start = (size_t)(sif->root.data - stored.data);
    size_t end = start + sif->root.size;
    if (!stream_append(draft, bytes_of(stored.data, start), monitor, error) ||
        !append(node, sif->root, draft, error) ||
        !draft_append(draft, bytes_of(NULL, sif->root.size % OBJECT_ALIGNMENT), error))
        return false;
    uint64_t growth = draft_size(draft) - end;
    return stream_append(draft, bytes_from(stored, end), monitor, error) &&
           update_table(node, growth, draft, error);
}

const struct format sif_format = {
    .name = "sif",
    .is_file_system = true,
    .bids = bids_for_sif,
    .probe = probe,
    .visit = visit_sif,
    .is_metadata = file_system_is_metadata,
    .rebuild = rebuild_sif,
    .audit = archive_records_audit,
};
