/* A container image: an OCI layout as a directory or a tar, or the archive of docker save. The
 * layers of others stay as they are. A layout's directory has one child, its index, whose rename
 * publishes the blobs that were written before it. */
#include "archive/tar.h"
#include "base/path.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/image/leftovers.h"
#include "formats/image/manifests.h"

#define LAYOUT_MARK "oci-layout"

static struct image *begin(struct node *node, struct error *error) {
    struct image *image = node->state = POOL_NEW(&node->input->pool, struct image, 1, error);
    if (image)
        image->parts.node = node;
    return image;
}

/* All but the members that stand for platforms. */
static bool is_metadata(const struct node *node, const char *name) {
    (void)node;
    return name[0] != '/';
}

static bool is_layout(const char *directory) {
    struct pool pool = {0};
    struct error ignored;
    const char *mark = directory ? path_join(&pool, directory, LAYOUT_MARK, &ignored) : NULL;
    bool is = mark && file_info(mark).kind == FILE_REGULAR;
    pool_free(&pool);
    return is;
}

static bool bids_for_index(struct bytes prefix) {
    prefix.size = MIN(prefix.size, MEMBER_PREFIX_SIZE);
    return bytes_start_with(prefix, bytes_of_text("{")) &&
           (text_contains(prefix, "\"manifests\"") || text_contains(prefix, "\"schemaVersion\""));
}

static bool probe_index(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree, (void)content;
    struct pool pool = {0};
    struct error ignored;
    bool is = path_root_length(location) && path_equal(path_name(location), OCI_INDEX) &&
              is_layout(path_parent(&pool, location, &ignored));
    pool_free(&pool);
    return is;
}

/* An earlier output has the input's location, and its own path as its name. */
static bool visit_index(struct node *node, struct error *error) {
    struct input *input = node->input;
    if (!node->is_on_disk || (!node->parent && !input->is_earlier_output))
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "name its directory",
                         "it is only the index of an image");
    struct image *image = begin(node, error);
    const char *path = input->is_earlier_output ? node->name : node->location;
    return image && (image->parts.directory = path_parent(&input->pool, path, error)) &&
           manifests_visit(image, node->content->bytes, (struct bytes){0}, error);
}

/* The layout that the index is written to, as it is now. */
static bool open_output(struct node *index, struct parts *parts, struct bytes *text,
                        struct error *error) {
    struct pool *pool = &index->input->pool;
    *parts = (struct parts){index, .directory = path_parent(pool, index->output, error)};
    *text = (struct bytes){0};
    return parts->directory && (file_info(index->output).kind != FILE_REGULAR ||
                                file_read(pool, index->output, text, error));
}

static bool rebuild_index(struct node *node, struct draft *draft, struct error *error) {
    struct image *image = node->state;
    struct bytes text = node->content->bytes;
    struct bytes none = {0};
    struct parts output;
    struct bytes earlier;
    if (!leftovers_list_own(&image->parts, text, none, &image->own_parts, error) ||
        !open_output(node, &output, &earlier, error) ||
        !leftovers_list_own(&output, earlier, none, &image->own_parts, error))
        return false;
    return parts_copy(&image->parts, error) && manifests_update(image, &text, &none, error) &&
           draft_append(draft, text, error);
}

const struct format image_index_format = {
    .name = "image",
    .bids = bids_for_index,
    .probe = probe_index,
    .visit = visit_index,
    .is_metadata = is_metadata,
    .rebuild = rebuild_index,
};

static bool probe_layout(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree, (void)content;
    return is_layout(location);
}

static bool visit_layout(struct node *node, struct error *error) {
    struct input *input = node->input;
    if (tree_has_flag(input->tree, FATBIN_COPY_UNCHANGED))
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "leave that out, and copy it with skopeo",
                         "--copy-unchanged does not copy an image's directory");
    struct node *index = POOL_NEW(&input->pool, struct node, 1, error);
    const char *path = path_join(&input->pool, node->location, OCI_INDEX, error);
    struct budget *budget = POOL_NEW(&input->pool, struct budget, 1, error);
    struct blob *content = index && path && budget ? blob_of_file(path, error) : NULL;
    if (!content)
        return false;
    *index = (struct node){input,
                           node,
                           OCI_INDEX,
                           path,
                           true,
                           content->mapping.info,
                           .content = content,
                           .size = content->bytes.size,
                           .excluded = node->excluded,
                           .format = &image_index_format,
                           .budget = budget};
    bool visited = node->excluded || visit_index(index, error);
    if (visited && index->children.count &&
        (visited = VECTOR_PUSH(&input->pool, error, &node->children, index)))
        return true;
    node_release(index);
    return visited;
}

/* Until the new index is published, the old one needs them. */
static bool remove_leftovers(struct node *node, struct error *error) {
    struct node *index = node->children.count ? node->children.items[0] : NULL;
    struct parts output;
    struct bytes text;
    if (!index || index->action != FATBIN_WRITTEN)
        return true;
    const struct image *image = index->state;
    return open_output(index, &output, &text, error) &&
           leftovers_remove(&output, text, (struct bytes){0}, &image->own_parts, error);
}

const struct format image_layout_format = {
    .name = "image",
    .is_directory = true,
    .probe = probe_layout,
    .visit = visit_layout,
    .update_list = remove_leftovers,
};

/* Only all of a tar shows whether it is an image, but each tool starts one with such a name. */
static bool probe_tar(const struct tree *tree, const char *location, struct bytes content) {
    static const char *const names[] = {"blobs", LAYOUT_MARK, OCI_INDEX, DOCKER_INDEX,
                                        DIGEST_PREFIX};
    char start[8 * TAR_BLOCK_SIZE + 1] = "";
    size_t size = sizeof start - 1;
    struct error ignored;
    (void)tree, (void)location;
    if (compression_of(content) == COMPRESSION_BZIP2 ||
        !decoder_peek(content, (uint8_t *)start, &size, &ignored) ||
        !tar_starts(bytes_of(start, size)))
        return false;
    for (size_t at = 0; at < size; at += TAR_BLOCK_SIZE) {
        const char *name = start + at + (text_starts_with(start + at, "./") ? 2 : 0);
        bool fits = strspn(name, "0123456789abcdef") == (size_t)2 * DIGEST_SIZE;
        for (size_t i = 0; i < COUNT_OF(names); i++)
            fits |= text_starts_with(name, names[i]);
        if (fits && tar_starts(bytes_of(start + at, size - at)))
            return true;
    }
    return false;
}

static struct bytes text_of(const struct member *member) {
    return member ? member->content->bytes : (struct bytes){0};
}

/* Other archives have a manifest.json too. */
static struct member *docker_index(const struct parts *parts) {
    struct member *member = parts_member(parts, DOCKER_INDEX);
    return text_contains(text_of(member), "\"Layers\"") &&
                   text_contains(text_of(member), "\"Config\"")
               ? member
               : NULL;
}

static struct member *oci_index(const struct parts *parts) {
    return parts_member(parts, LAYOUT_MARK) ? parts_member(parts, OCI_INDEX) : NULL;
}

static bool visit_tar(struct node *node, struct error *error) {
    struct image *image = begin(node, error);
    struct budget unspent = *node->budget;
    if (!image || !parts_unpack(&image->parts, error))
        return false;
    struct bytes oci = text_of(oci_index(&image->parts));
    struct bytes docker = text_of(docker_index(&image->parts));
    if (oci.size || docker.size)
        return manifests_visit(image, oci, docker, error);
    FOR_EACH (member, &node->members)
        blob_release(&member->content);
    node->members.count = 0;
    *node->budget = unspent;
    return (node->format = &tar_format)->visit(node, error);
}

/* `repositories` is for Docker before 1.10, which would get the old image from it. */
static bool rebuild_tar(struct node *node, struct draft *draft, struct error *error) {
    const struct tree *tree = node->input->tree;
    struct image *image = node->state;
    struct parts *parts = &image->parts;
    struct member *indexes[] = {oci_index(parts), docker_index(parts)};
    struct member *repositories = indexes[1] ? parts_member(parts, "repositories") : NULL;
    struct bytes texts[] = {text_of(indexes[0]), text_of(indexes[1])};
    if (!leftovers_list_own(parts, texts[0], texts[1], &image->own_parts, error) ||
        !manifests_update(image, &texts[0], &texts[1], error) ||
        !leftovers_remove(parts, texts[0], texts[1], &image->own_parts, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(indexes); i++) {
        if (indexes[i])
            member_change(indexes[i], texts[i], digest_of(texts[i]));
    }
    if (repositories)
        repositories->fate = MEMBER_GOES;
    struct tar_rewrite rewrite = {node->content->bytes, node->members.items, parts->member_count,
                                  parts->added.items,   tree->source_date,   tree->options.jobs,
                                  tree->monitor,        parts->added.count};
    return tar_rewrite(&rewrite, draft, error);
}

static bool bids_for_tar(struct bytes prefix) {
    return tar_format.bids(prefix);
}

const struct format image_tar_format = {
    .name = "image",
    .bids = bids_for_tar,
    .probe = probe_tar,
    .visit = visit_tar,
    .is_metadata = is_metadata,
    .rebuild = rebuild_tar,
};
