/* Any zip archive that is no package: a JAR, an egg, or a release such as libtorch's. */
#include "archive/zip_writer.h"
#include "fatbin/fatbin.h"
#include "formats/formats.h"
#include "formats/records/archive_records.h"

/* A Java module is a zip after a header, from whose end the offsets count. */
static struct bytes without_header(struct bytes content) {
    struct bytes header = bytes_of("JM\1\0", 4);
    return bytes_start_with(content, header) ? bytes_from(content, header.size) : content;
}

/* Python's and Java's programs are zips after a line for the shell. */
static bool bids(struct bytes prefix) {
    return zip_starts(without_header(prefix)) || bytes_start_with(prefix, bytes_of_text("#!"));
}

static bool probe(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree, (void)location;
    return zip_starts(without_header(content)) || zip_has(content, NULL);
}

static void find_obstacle(struct node *node, const struct zip *zip) {
    static const char android[] = "APK Sig Block 42";
    struct bytes before = zip->before_directory;
    if (bytes_equal(bytes_from(before, before.size - MIN(before.size, strlen(android))),
                    bytes_of_text(android)))
        node->obstacle = (struct obstacle){true, FATBIN_REASON_UNSUPPORTED_FILE,
                                           "its archive has an Android signature"};
    if (zip->file.data != node->content->bytes.data)
        node->obstacle =
            (struct obstacle){true, FATBIN_REASON_UNSUPPORTED_FILE, "its archive is a Java module"};
    /* A password is tested against a field that depends on the descriptor, which we drop. */
    FOR_EACH (member, &zip->members) {
        if (member->flags & ZIP_FLAG_ENCRYPTED)
            node->obstacle = (struct obstacle){true, FATBIN_REASON_UNSUPPORTED_FILE,
                                               "its archive has encrypted members"};
    }
}

static bool check_trailer(struct node *node, struct bytes trailer, struct error *error) {
    if (bytes_are_zero(trailer))
        return true;
    if (!walk_wants(node->input->tree, "", trailer) && fatbin_find_sound(trailer) == trailer.size)
        return true;
    (void)FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED,
                    "split that off and name it, or pass the file over with --exclude",
                    "what follows the end of the zip may hold GPU code too");
    return node_add_unexamined(node, error, error);
}

static bool visit(struct node *node, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct zip *zip = node->state = POOL_NEW(pool, struct zip, 1, error);
    struct unpacking unpacking = walk_members(node);
    if (!zip || !zip_open(pool, without_header(node->content->bytes), node->budget, zip, error) ||
        !zip_unpack(zip, node->content, &unpacking, error))
        return false;
    find_obstacle(node, zip);
    return archive_records_find_obstacle(node, error) && check_trailer(node, zip->trailer, error);
}

static bool rebuild(struct node *node, struct draft *draft, struct error *error) {
    const struct tree *tree = node->input->tree;
    const struct zip *zip = node->state;
    struct zip_writer writer = {&node->input->pool, draft, tree->options.jobs, tree->monitor,
                                .model = zip};
    struct bytes start = zip->before_directory;
    FOR_EACH (member, &zip->members)
        start.size = MIN(start.size, member->offset);
    bool written =
        draft_append(draft, start, error) &&
        archive_records_update(node, &(struct recorded_files){.pool = writer.pool}, error);
    for (size_t i = 0; written && i < zip->members.count; i++) {
        const struct member *member = &node->members.items[i];
        struct zip_member stored = zip->members.items[i];
        if (member->fate == MEMBER_CHANGES && tree->source_date >= 0)
            stored.modified = zip_time(tree->source_date);
        written =
            member->fate == MEMBER_GOES ||
            (member->fate == MEMBER_STAYS ? zip_copy(&writer, stored, error)
                                          : zip_add(&writer, stored, member->new_content, error));
    }
    /* Zeros only filled a block, but anything else may matter to someone. */
    return written && zip_finish(&writer, error) &&
           (bytes_are_zero(zip->trailer) || draft_append(draft, zip->trailer, error));
}

const struct format zip_format = {
    .name = "zip",
    .bids = bids,
    .probe = probe,
    .visit = visit,
    .is_metadata = archive_records_include,
    .rebuild = rebuild,
    .audit = archive_records_audit,
};
