#include "formats/image/parts.h"

#include "archive/tar.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "tree/publish.h"

#define BLOBS "blobs/sha256/"

static bool wants_all(void *context, const struct member *member, struct bytes bytes,
                      bool is_whole) {
    (void)context, (void)member, (void)bytes, (void)is_whole;
    return true;
}

static bool count_member(void *context, struct member *member, struct error *error) {
    struct node *node = context;
    bool is_copy = member->content && !member->content->parent;
    node->input->scratch_size += is_copy ? member->size : 0;
    bool is_mapped = is_copy && member->content->mapping.bytes.size;
    return budget_spend(node->budget, &node->budget->kept_mappings, is_mapped, LIMIT_GPU_MEMBERS,
                        "large parts", error);
}

/* The list may move, so the table holds each member's index. */
bool parts_unpack(struct parts *parts, struct error *error) {
    struct node *node = parts->node;
    struct unpacking unpacking = walk_members(node);
    unpacking.hashes = true;
    unpacking.wants = wants_all;
    unpacking.admits = NULL;
    unpacking.take = count_member;
    bool unpacked = tar_unpack(node->content, &unpacking, error);
    size_t *indices =
        unpacked ? POOL_NEW(unpacking.pool, size_t, node->members.count, error) : NULL;
    parts->member_count = node->members.count;
    for (size_t i = 0; indices && unpacked && i < node->members.count; i++) {
        indices[i] = i;
        unpacked = table_put_text(unpacking.pool, &parts->by_name, node->members.items[i].name,
                                  &indices[i], error);
    }
    return indices && unpacked;
}

/* docker save links the layers that its images share. */
struct member *parts_member(const struct parts *parts, const char *name) {
    for (size_t i = 0; name && i < LIMIT_LINKS; i++) {
        const size_t *index = table_get_text(&parts->by_name, name);
        struct member *member = index ? &parts->node->members.items[*index] : NULL;
        if (!member || member->content)
            return member;
        name = member->target;
    }
    return NULL;
}

const char *parts_blob_name(struct pool *pool, const char *digest, struct error *error) {
    const char *hex =
        digest && text_starts_with(digest, DIGEST_PREFIX) ? digest + strlen(DIGEST_PREFIX) : "";
    size_t length = strspn(hex, "0123456789abcdef");
    if (length == (size_t)2 * DIGEST_SIZE && !hex[length])
        return pool_format(pool, error, BLOBS "%s", hex);
    error_set(error, FATBIN_ERROR_DAMAGED, "the digest '%.80s' is no SHA-256",
              digest ? digest : "");
    return NULL;
}

static const struct member *find_added(const struct parts *parts, const char *name) {
    FOR_EACH (added, &parts->added) {
        if (strcmp(added->name, name) == 0)
            return added;
    }
    return NULL;
}

bool parts_have(const struct parts *parts, const char *name) {
    struct error ignored;
    if (!parts->directory)
        return parts_member(parts, name) || find_added(parts, name);
    const char *path = path_join(&parts->node->input->pool, parts->directory, name, &ignored);
    return !path || file_info(path).kind == FILE_REGULAR;
}

bool parts_refuse_missing(const char *name, struct error *error) {
    return FAIL_DAMAGED(error, "its part %.200s is missing", name);
}

struct blob *parts_open(const struct parts *parts, const char *name, const char *digest,
                        struct error *error) {
    if (!parts_have(parts, name)) {
        parts_refuse_missing(name, error);
        return NULL;
    }
    const struct member *added = find_added(parts, name);
    if (added)
        return blob_copy(added->new_content, error);
    const struct member *member = parts->directory ? NULL : parts_member(parts, name);
    const char *path =
        member ? NULL : path_join(&parts->node->input->pool, parts->directory, name, error);
    struct blob *blob = member ? blob_hold(member->content)
                        : path ? blob_of_file(path, error)
                               : NULL;
    if (!blob || !digest)
        return blob;
    struct digest actual = member ? member->digest : digest_of(blob->bytes);
    if (!text_starts_with(digest, DIGEST_PREFIX) ||
        strcmp(digest + strlen(DIGEST_PREFIX), digest_hex(&actual).text) != 0) {
        error_set(error, FATBIN_ERROR_DAMAGED, "its part %.200s does not have the digest %.80s",
                  name, digest);
        blob_release(&blob);
    }
    return blob;
}

json_t *parts_read_json(const struct parts *parts, const char *name, const char *digest,
                        struct error *error) {
    struct blob *blob = name ? parts_open(parts, name, digest, error) : NULL;
    json_t *document =
        blob && within_limit(blob->bytes.size, LIMIT_METADATA_SIZE, "bytes of metadata", error)
            ? json_parse_object(blob->bytes, name, error)
            : NULL;
    blob_release(&blob);
    return document;
}

/* Attestations and signatures have the form of an image, but their layers are documents. */
bool parts_is_image(const json_t *manifest) {
    const char *type = json_text_of(json_object_get(manifest, "config"), "mediaType");
    const char *first =
        json_text_of(json_array_get(json_object_get(manifest, "layers"), 0), "mediaType");
    return type && first && strstr(first, ".tar") &&
           (strcmp(type, "application/vnd.oci.image.config.v1+json") == 0 ||
            strcmp(type, "application/vnd.docker.container.image.v1+json") == 0);
}

/* A blob is named by its content, so one that is there can stay. */
static bool write_part(const struct parts *parts, const char *name, struct bytes content,
                       struct barrier barrier, struct error *error) {
    struct input *input = parts->node->input;
    const char *directory = path_parent(&input->pool, parts->node->output, error);
    const char *path = directory ? path_join(&input->pool, directory, name, error) : NULL;
    struct mapping old = {0};
    if (!path || (file_info(path).kind == FILE_REGULAR && !file_map(path, &old, error)))
        return false;
    bool is_there = old.info.kind == FILE_REGULAR && bytes_equal(old.bytes, content);
    file_unmap(&old);
    if (is_there)
        return true;
    return output_reserve(path, barrier, input->tree, error) &&
           output_write_bytes(&(struct output){.destination = path}, content, input->tree, error);
}

bool parts_add(struct parts *parts, struct bytes content, struct digest digest,
               struct error *error) {
    struct pool *pool = &parts->node->input->pool;
    struct member member = {pool_format(pool, error, BLOBS "%s", digest_hex(&digest).text),
                            .is_file = true};
    if (!member.name || parts->directory)
        return member.name && write_part(parts, member.name, content, parts->barrier, error);
    member_change(&member, content, digest);
    return parts_have(parts, member.name) || VECTOR_PUSH(pool, error, &parts->added, member);
}

/* Blobs that lie behind a link may be other layouts' too. */
static bool remove_file(const struct parts *parts, const char *name, struct error *error) {
    struct pool *pool = &parts->node->input->pool;
    const char *home = path_resolve(pool, parts->directory, error);
    const char *path = home ? path_join(pool, home, name, error) : NULL;
    const char *real = NULL;
    if (!path || !path_resolve_if_there(pool, path, &real, error))
        return false;
    return !real || !path_equal(real, path) || file_delete(path, error);
}

bool parts_remove(const struct parts *parts, const char *name, struct error *error) {
    if (!name[0] || parts->directory)
        return !name[0] || remove_file(parts, name, error);
    const struct member *file = parts_member(parts, name);
    for (size_t i = 0; file && i < parts->member_count; i++) {
        struct member *member = &parts->node->members.items[i];
        if (member == file || (member->target && parts_member(parts, member->target) == file))
            member->fate = MEMBER_GOES;
    }
    return true;
}

static bool copy_part(const struct parts *parts, const char *path, struct error *error) {
    const struct node *node = parts->node;
    struct barrier barrier = {0};
    if (!output_add_barriers(node->output, path, &barrier, node->input->tree, error))
        return false;
    struct blob *blob = blob_of_file(path, error);
    bool copied = blob && write_part(parts, path_beneath(parts->directory, path), blob->bytes,
                                     barrier, error);
    blob_release(&blob);
    return copied;
}

/* A new blob may hold what any other does. */
bool parts_copy(struct parts *parts, struct error *error) {
    struct node *node = parts->node;
    struct input *input = node->input;
    string_list paths = {0};
    if (!path_expand_strictly(&input->pool, parts->directory, "blobs/*/*", &paths, error) ||
        !path_expand_strictly(&input->pool, parts->directory, "oci-layout", &paths, error))
        return false;
    FOR_EACH (path, &paths) {
        if (!output_add_barriers(node->output, *path, &parts->barrier, input->tree, error))
            return false;
        if (!path_equal(node->output, node->location) && !copy_part(parts, *path, error))
            return false;
    }
    return true;
}
