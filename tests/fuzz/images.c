#include "base/limits.h"
#include "base/system.h"
#include "formats/formats.h"
#include "formats/image/layers.h"
#include "formats/image/view.h"
#include "fuzz.h"

static const struct fatbin_callbacks no_monitor;

static bool take_nothing(struct node *node, struct error *error) {
    (void)node, (void)error;
    return true;
}

static void release_nothing(struct node *node) {
    (void)node;
}

static bool keeps_nothing(const struct tree *tree, const char *name) {
    (void)tree, (void)name;
    return false;
}

static const struct binary_handler handler = {take_nothing, release_nothing,
                                              .keeps = keeps_nothing};

static struct tree tree_of(const struct format *const *formats) {
    return (struct tree){formats,           .options.jobs = 1, .monitor = &no_monitor,
                         .source_date = -1, .writes = true,    .handler = &handler};
}

/* The data is layers with "LAYER" between them. Whatever was merged can get one in place of
 * the upper half, in which each record has changed. */
void fuzz_layers(struct pool *pool, struct bytes data, struct error *error) {
    static const struct format *const no_formats[] = {NULL};
    struct tree tree = tree_of(no_formats);
    struct input input = {.tree = &tree};
    struct layers layers = {0};
    struct budget budget = {.size = LIMIT_ARCHIVE_SIZE - 16 * MIB};
    input.root = (struct node){
        &input,           NULL, "image", "image", .format = &layers_format, .state = &layers,
        .budget = &budget};
    for (size_t end; data.size; data = bytes_from(data, end + strlen("LAYER"))) {
        end = bytes_find(data, 0, bytes_of_text("LAYER"));
        struct blob *blob = blob_copy(bytes_of(data.data, end), error);
        REQUIRE(blob && VECTOR_PUSH(pool, error, &layers.blobs, blob), error);
    }
    layers.own_count = layers.blobs.count / 2;
    struct draft *draft =
        layers_format.visit(&input.root, error) && layers_format.check_source(&input.root, error)
            ? draft_create(system_temporary_directory(), error)
            : NULL;
    FOR_EACH (member, &input.root.members) {
        if (member->content)
            member_change(member, bytes_of_text("new"), digest_of(bytes_of_text("new")));
    }
    REQUIRE(!draft || layers_format.rebuild(&input.root, draft, error), error);
    draft_close(draft);
    FOR_EACH (blob, &layers.blobs)
        blob_release(blob);
    node_release(&input.root);
    pool_free(&input.pool);
}

/* Also as a SIF. What can be read need not be whole, so a rewrite may fail. */
void fuzz_squashfs(struct pool *pool, struct bytes data, struct error *error) {
    static const struct format *const formats[] = {&squashfs_format, &sif_format, NULL};
    struct tree tree = tree_of(formats);
    struct input input = {.tree = &tree};
    struct budget budget = {.size = LIMIT_ARCHIVE_SIZE - 16 * MIB};
    struct view view;
    input.root = (struct node){
        &input, NULL, "image", "image", .content = blob_copy(data, error), .budget = &budget};
    input.root.format = data.size && input.root.content ? walk_probe(&tree, "image", data) : NULL;
    if (input.root.format && input.root.format->visit(&input.root, error) &&
        input.root.members.count) {
        REQUIRE(
            view_open(&view, pool, &input.root, error) &&
                view.system.expand(&view.system, pool, "/", "*/*/../*", &(string_list){0}, error),
            error);
        FOR_EACH (member, &input.root.members) {
            if (member->content)
                member_change(member, bytes_of_text("new"), digest_of(bytes_of_text("new")));
        }
        struct draft *draft = draft_create(system_temporary_directory(), error);
        REQUIRE(draft, error);
        input.root.format->rebuild(&input.root, draft, error);
        draft_close(draft);
    }
    node_release(&input.root);
    pool_free(&input.pool);
}

/* An archive of docker save has no digest of its manifest or of its config. */
void fuzz_image(struct pool *pool, struct bytes data, struct error *error) {
    (void)pool;
    static const struct format *const formats[] = {&image_tar_format, NULL};
    struct tree tree = tree_of(formats);
    struct input input = {.tree = &tree};
    input.root = (struct node){&input, NULL, "image", "image", .content = blob_copy(data, error)};
    if (input.root.content && !compression_of(data))
        walk_root(&input.root, error);
    node_release(&input.root);
    pool_free(&input.pool);
}
