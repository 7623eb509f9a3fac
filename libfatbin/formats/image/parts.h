/* The parts of an image, by name or by digest: the files of an OCI layout, or the members of a tar.
 */
#ifndef FORMATS_IMAGE_PARTS_H
#define FORMATS_IMAGE_PARTS_H

#include "formats/records/json.h"
#include "tree/format.h"

#define OCI_INDEX "index.json"
#define DOCKER_INDEX "manifest.json"
#define DIGEST_PREFIX "sha256:"

/* Of all indexes together, since one manifest may be listed many times. */
enum {
    DESCRIPTOR_LIMIT = 4096
};

struct parts {
    struct node *node;
    const char *directory; /* NULL for a tar, whose members are then the first of the node's. */
    size_t member_count;
    struct table by_name;
    member_list added;      /* To a tar. */
    struct barrier barrier; /* For what is added to a directory, once parts_copy has set it. */
};

/* Lists the tar that is the node's content. */
bool parts_unpack(struct parts *parts, struct error *error);
/* Of a tar. Follows links, and gives NULL if there is no such file. */
struct member *parts_member(const struct parts *parts, const char *name);

/* Fails unless `digest` is "sha256:" and 64 hex digits. */
const char *parts_blob_name(struct pool *pool, const char *digest, struct error *error);
bool parts_have(const struct parts *parts, const char *name);
/* Fails if it is missing, or is not what `digest` says. That may be NULL. */
struct blob *parts_open(const struct parts *parts, const char *name, const char *digest,
                        struct error *error);
json_t *parts_read_json(const struct parts *parts, const char *name, const char *digest,
                        struct error *error);
bool parts_refuse_missing(const char *name, struct error *error);
bool parts_is_image(const json_t *manifest);

/* Adds a blob to the output. For a tar, the content must last until it is rewritten. */
bool parts_add(struct parts *parts, struct bytes content, struct digest digest,
               struct error *error);
/* From a tar, with the links to it, when that is rewritten. From a directory, at once. */
bool parts_remove(const struct parts *parts, const char *name, struct error *error);
/* Gives an output directory all that the input has, but its index. */
bool parts_copy(struct parts *parts, struct error *error);

#endif
