#include "formats/image/manifests.h"

#include "base/limits.h"
#include "base/text.h"
#include "formats/image/history.h"
#include "formats/image/layers.h"
#include "formats/image/preloads.h"
#include "formats/records/json.h"

struct descriptor {
    const char *digest;
    uint64_t size;
};

struct platform {
    struct node node;
    struct layers layers;
    struct descriptor config; /* These two are the new ones, once they have been added. */
    struct descriptor layer;
};

/* It is there, though its platform lacks another part. */
struct stray_layer {
    const char *name;
    const char *missing;
};

/* What a manifest or an index leads to, as a stretch of a pass's `reached`. */
struct reach {
    size_t start;
    size_t end;
};

/* One pass over all documents, which either walks the platforms or updates what leads to them. */
struct pass {
    struct image *image;
    struct node *node;
    struct pool *pool;
    struct error *error;
    bool updates;
    size_t descriptor_count;
    /* The platforms with GPU code, in the order in which manifests have led to them. */
    VECTOR(struct platform *) reached;
    /* From the old digest of each manifest and index that is replaced, or in a walk may be, to its
     * `struct reach`. */
    struct table replaced;
    const char *missing; /* The first part that an absent platform lacks. */
    struct table opened; /* The names of the layers that were walked. */
    VECTOR(struct stray_layer) strays;
};

static const char *digest_text(const struct pass *pass, struct digest digest) {
    return pool_format(pass->pool, pass->error, DIGEST_PREFIX "%s", digest_hex(&digest).text);
}

static bool add_blob(const struct pass *pass, struct bytes content, struct digest digest,
                     struct descriptor *descriptor) {
    *descriptor = (struct descriptor){digest_text(pass, digest), content.size};
    return descriptor->digest && parts_add(&pass->image->parts, content, digest, pass->error);
}

static bool add_json(const struct pass *pass, const json_t *document,
                     struct descriptor *descriptor) {
    struct bytes text;
    return json_to_bytes(pass->pool, document, &text, pass->error) &&
           add_blob(pass, text, digest_of(text), descriptor);
}

static bool point_at(json_t *descriptor, struct descriptor target, struct error *error) {
    json_object_del(descriptor, "data");
    json_object_del(descriptor, "urls");
    return json_put(descriptor, "digest", json_string(target.digest), error) &&
           json_put(descriptor, "size", json_integer((json_int_t)target.size), error);
}

static bool append(json_t *array, json_t *item, struct error *error) {
    return json_array_append_new(array, item) == 0 || FAIL_NO_MEMORY(error);
}

/* docker save names a layer by its path, and has only the config's hash of it, not compressed. */
static struct blob *open_layer(const struct pass *pass, const json_t *layer, const char *diff_id) {
    const struct parts *parts = &pass->image->parts;
    const char *digest = json_text_of(layer, "digest");
    const char *name = json_is_string(layer) ? json_string_value(layer)
                                             : parts_blob_name(pass->pool, digest, pass->error);
    const struct member *member = json_is_string(layer) ? parts_member(parts, name) : NULL;
    if (member && !compression_of(member->content->bytes))
        digest = diff_id;
    const char *type = json_text_of(layer, "mediaType");
    if (name && type && text_ends_with(type, "+encrypted")) {
        (void)FAIL_WITH(pass->error, FATBIN_ERROR_UNSUPPORTED, "decrypt it with skopeo copy",
                        "its layers are encrypted");
        return NULL;
    }
    return name ? parts_open(parts, name, digest, pass->error) : NULL;
}

/* "/linux/arm64/v8", from a config or from the platform of a descriptor. */
static void add_platform(struct buffer *name, const json_t *platform) {
    for (const char *const *key = (const char *const[]){"os", "architecture", "variant", NULL};
         *key; key++) {
        const char *text = json_text_of(platform, *key);
        if (text && text[0])
            buffer_format(name, "/%.40s", text);
    }
    buffer_format(name, "%s", name->content.count ? "" : "/image");
}

/* It has a number after it where an earlier image has that name too. */
static const char *name_platform(const struct pass *pass, const json_t *config) {
    struct buffer name = {.pool = pass->pool, .error = pass->error};
    size_t earlier = 0;
    add_platform(&name, config);
    FOR_EACH (member, &pass->node->members)
        earlier += text_starts_with(member->name, buffer_text(&name)) &&
                   (!member->name[name.content.count] || member->name[name.content.count] == '#');
    if (earlier)
        buffer_format(&name, "#%zu", earlier + 1);
    return name.failed ? NULL : buffer_text(&name);
}

static bool describe(const struct pass *pass, const json_t *config, struct node *node) {
    const char *processor = json_text_of(config, "architecture");
    const json_t *variables = json_object_get(json_object_get(config, "config"), "Env");
    node->image.is_container = true;
    node->image.has_config = true;
    node->image.system = !processor                        ? NULL
                         : strcmp(processor, "amd64") == 0 ? "x86_64"
                         : strcmp(processor, "arm64") == 0 ? "aarch64"
                                                           : NULL;
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *text = json_string_value(json_array_get(variables, i));
        if (text && !((text = pool_copy(pass->pool, bytes_of_text(text), pass->error)) &&
                      VECTOR_PUSH(pass->pool, pass->error, &node->image.variables, text)))
            return false;
    }
    return true;
}

static bool open_layers(const struct pass *pass, struct platform *platform, const json_t *config,
                        const json_t *layers) {
    const json_t *diff_ids = config_diff_ids(config);
    if (!json_is_array(diff_ids) || json_array_size(layers) != json_array_size(diff_ids))
        return FAIL_DAMAGED(pass->error, "its manifest and its config list different layers");
    platform->layers.own_count = history_count_own(config);
    if (!VECTOR_RESERVE(pass->pool, pass->error, &platform->layers.blobs, json_array_size(layers)))
        return false;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        struct blob *blob = open_layer(pass, json_array_get(layers, i),
                                       json_string_value(json_array_get(diff_ids, i)));
        if (!blob)
            return false;
        platform->layers.blobs.items[platform->layers.blobs.count++] = blob;
    }
    return true;
}

/* A hash of how it is started, apart from our own word in LD_PRELOAD. */
static bool describe_start(const struct pass *pass, const json_t *config, uint32_t *hash) {
    const json_t *start = json_object_get(config, "config");
    const json_t *variables = json_object_get(start, "Env");
    json_t *rest = json_is_object(start) ? json_deep_copy(start) : json_object();
    struct bytes settings;
    if (!rest)
        return FAIL_NO_MEMORY(pass->error);
    json_object_del(rest, "Env");
    bool is_read = json_to_bytes(pass->pool, rest, &settings, pass->error);
    json_decref(rest);
    if (!is_read)
        return false;
    struct hasher hasher = hasher_start();
    hasher_add_field(&hasher, settings);
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *text = json_string_value(json_array_get(variables, i));
        if (text && !preloads_strip_variable(pass->pool, &text, pass->error))
            return false;
        if (text)
            hasher_add_field(&hasher, bytes_of_text(text));
    }
    *hash = load32(hasher_finish(&hasher).bytes);
    return true;
}

/* Its member tells it from an earlier output's: by how it is started, and then by its config. */
static bool visit_platform(const struct pass *pass, struct platform *platform, const json_t *config,
                           const char *digest, const json_t *layers) {
    struct node *image = pass->node;
    struct node *node = &platform->node;
    struct error *error = pass->error;
    struct member member = {name_platform(pass, config),
                            .check = load64(digest_of(bytes_of_text(digest)).bytes)};
    if (!member.name || !describe_start(pass, config, &member.attributes))
        return false;
    bool is_nested = image->parent && !pass->image->parts.directory;
    *node = (struct node){
        image->input,
        image,
        is_nested ? pool_format(pass->pool, error, "%s%s", image->name, member.name)
                  : member.name + 1,
        member.name + 1,
        .member = image->members.count,
        .place = image->children.count,
        .excluded = image->excluded,
        .format = &layers_format,
        .state = &platform->layers,
        .budget = is_nested ? image->budget : POOL_NEW(pass->pool, struct budget, 1, error)};
    bool visited = node->name && node->budget && describe(pass, config, node);
    visited = visited && open_layers(pass, platform, config, layers);
    visited = visited && layers_format.visit(node, error);
    FOR_EACH (blob, &platform->layers.blobs)
        blob_release(blob);
    image->input->member_count += node->members.count;
    FOR_EACH (child, &node->children)
        node->size += (*child)->size;
    member.node = visited && node->children.count ? node : NULL;
    visited = visited && VECTOR_PUSH(pass->pool, error, &image->members, member) &&
              (!member.node || VECTOR_PUSH(pass->pool, error, &image->children, node));
    if (!visited || !member.node)
        node_release(node);
    return visited || FAIL_IN(error, "%s", member.name + 1);
}

static bool update_variables(const struct pass *pass, const struct node *node, json_t *config) {
    if (!json_is_object(json_object_get(config, "config")) &&
        !json_put(config, "config", json_object(), pass->error))
        return false;
    json_t *start = json_object_get(config, "config");
    if (!json_put(start, "Env", json_array(), pass->error))
        return false;
    FOR_EACH (variable, &node->image.variables) {
        if (!append(json_object_get(start, "Env"), json_string(*variable), pass->error))
            return false;
    }
    if (!node->image.variables.count)
        json_object_del(start, "Env");
    return true;
}

static bool update_platform(const struct pass *pass, struct platform *platform, json_t *config) {
    const struct member *member = &pass->node->members.items[platform->node.member];
    const struct own_layer *own = &platform->layers.own;
    if (member->fate != MEMBER_CHANGES || platform->config.digest)
        return true;
    if (platform->node.image.changes_variables && !update_variables(pass, &platform->node, config))
        return false;
    history_remove_own(config, own->replaced_count);
    if (own->is_empty)
        return add_json(pass, config, &platform->config);
    const char *diff_id = digest_text(pass, own->diff_id);
    return diff_id &&
           history_add_own(config, diff_id, pass->node->input->tree->description, pass->error) &&
           add_blob(pass, member->new_content, member->new_digest, &platform->layer) &&
           add_json(pass, config, &platform->config);
}

static void remove_replaced(json_t *layers, const struct platform *platform) {
    for (size_t i = 0; i < platform->layers.own.replaced_count; i++)
        json_array_remove(layers, json_array_size(layers) - 1);
}

static bool identify(const struct pass *pass, struct platform *platform, const char *name) {
    struct blob *config = parts_open(&pass->image->parts, name, NULL, pass->error);
    if (!config)
        return false;
    platform->layers.config_digest = digest_of(config->bytes);
    blob_release(&config);
    return true;
}

/* `layers` holds descriptors, or paths. */
static struct platform *take_platform(const struct pass *pass, const char *name, const char *digest,
                                      const json_t *layers) {
    struct platform *platform = table_get_text(&pass->image->platforms, digest);
    if (platform && !pass->updates)
        return platform;
    json_t *config = parts_read_json(&pass->image->parts, name, digest, pass->error);
    bool taken = config != NULL;
    if (!pass->updates)
        taken = taken && (platform = POOL_NEW(pass->pool, struct platform, 1, pass->error)) &&
                table_put_text(pass->pool, &pass->image->platforms,
                               pool_copy(pass->pool, bytes_of_text(digest), pass->error), platform,
                               pass->error) &&
                identify(pass, platform, name) &&
                visit_platform(pass, platform, config, digest, layers);
    else
        taken = taken && platform && update_platform(pass, platform, config);
    json_decref(config);
    return taken ? platform : NULL;
}

static const char *layer_type(const char *config_type, enum compression compression) {
    if (strstr(config_type, "docker"))
        return compression == COMPRESSION_NONE ? "application/vnd.docker.image.rootfs.diff.tar"
               : compression == COMPRESSION_GZIP
                   ? "application/vnd.docker.image.rootfs.diff.tar.gzip"
                   : "application/vnd.docker.image.rootfs.diff.tar.zstd";
    return compression == COMPRESSION_NONE   ? "application/vnd.oci.image.layer.v1.tar"
           : compression == COMPRESSION_GZIP ? "application/vnd.oci.image.layer.v1.tar+gzip"
                                             : "application/vnd.oci.image.layer.v1.tar+zstd";
}

static bool take_manifest(struct pass *pass, json_t *manifest, bool *changes) {
    json_t *config = json_object_get(manifest, "config");
    json_t *layers = json_object_get(manifest, "layers");
    const char *digest = json_text_of(config, "digest");
    const char *name = parts_blob_name(pass->pool, digest, pass->error);
    struct platform *platform = name ? take_platform(pass, name, digest, layers) : NULL;
    if (!platform)
        return false;
    if (platform->node.children.count &&
        !VECTOR_PUSH(pass->pool, pass->error, &pass->reached, platform))
        return false;
    *changes = platform->config.digest != NULL;
    if (!*changes)
        return true;
    remove_replaced(layers, platform);
    if (!point_at(config, platform->config, pass->error))
        return false;
    const char *type =
        layer_type(json_text_of(config, "mediaType"), platform->layers.own.compression);
    return !platform->layer.digest ||
           append(layers,
                  json_pack("{ss ss sI}", "mediaType", type, "digest", platform->layer.digest,
                            "size", (json_int_t)platform->layer.size),
                  pass->error);
}

/* Sets what it attests or signs, if that is among the replaced: as BuildKit, the referrers API or
 * cosign's tag gives it. */
static bool find_subject(const struct pass *pass, const json_t *descriptor,
                         const struct reach **subject) {
    const json_t *notes = json_object_get(descriptor, "annotations");
    const char *tag = json_text_of(notes, "org.opencontainers.image.ref.name");
    const char *digest = json_text_of(descriptor, "digest");
    const char *name = parts_blob_name(pass->pool, digest, pass->error);
    *subject = table_get_text(&pass->replaced, json_text_of(notes, "vnd.docker.reference.digest"));
    if (!name || *subject || !parts_have(&pass->image->parts, name))
        return name != NULL;
    const char *hex = tag ? strstr(tag, "sha256-") : NULL;
    const char *tagged = pool_format(pass->pool, pass->error, DIGEST_PREFIX "%.64s",
                                     hex ? hex + strlen("sha256-") : "");
    json_t *manifest =
        tagged ? parts_read_json(&pass->image->parts, name, digest, pass->error) : NULL;
    *subject = table_get_text(&pass->replaced,
                              json_text_of(json_object_get(manifest, "subject"), "digest"));
    if (!*subject && !parts_is_image(manifest))
        *subject = table_get_text(&pass->replaced, tagged);
    json_decref(manifest);
    return manifest != NULL;
}

/* With -o the input keeps them. */
static void protect(const struct pass *pass, const struct reach *subject) {
    const struct input *input = pass->node->input;
    if (input->source.output_dir || tree_has_flag(input->tree, FATBIN_DROP_SIGNATURE))
        return;
    for (size_t i = subject->start; i < subject->end; i++)
        pass->reached.items[i]->node.obstacle =
            (struct obstacle){true, FATBIN_REASON_SIGNED_ARCHIVE, "an attestation or signature"};
}

static bool drop(const struct pass *pass, json_t *descriptors, size_t index) {
    const char *note =
        pool_format(pass->pool, pass->error,
                    "the attestation or signature %.19s no longer holds, and was dropped",
                    json_text_of(json_array_get(descriptors, index), "digest"));
    json_array_remove(descriptors, index);
    return node_add_note(pass->node, note, pass->error);
}

static bool take_attestations(const struct pass *pass, json_t *descriptors, bool *changes) {
    for (size_t i = json_array_size(descriptors); pass->replaced.count && i--;) {
        const struct reach *subject = NULL;
        if (!find_subject(pass, json_array_get(descriptors, i), &subject))
            return false;
        if (!subject)
            continue;
        *changes |= pass->updates;
        if (!pass->updates)
            protect(pass, subject);
        else if (!drop(pass, descriptors, i))
            return false;
    }
    return true;
}

static bool take_index(struct pass *pass, json_t *index, unsigned depth, bool *changes);

/* It leads to the platforms that were reached from `start` on. */
static bool add_replaced(struct pass *pass, const char *digest, size_t start) {
    struct reach *reach = POOL_NEW(pass->pool, struct reach, 1, pass->error);
    if (!reach)
        return false;
    *reach = (struct reach){start, pass->reached.count};
    const char *kept = pool_copy(pass->pool, bytes_of_text(digest), pass->error);
    return table_put_text(pass->pool, &pass->replaced, kept, reach, pass->error);
}

/* Has the descriptor name the changed document in place of the old one. */
static bool replace_document(const struct pass *pass, json_t *descriptor, const json_t *document) {
    struct descriptor replacement;
    return add_json(pass, document, &replacement) && point_at(descriptor, replacement, pass->error);
}

/* Sets the name of a part that the image's manifest leads to and that is not there, or NULL. */
static bool find_missing(struct pass *pass, const json_t *manifest, const char **missing) {
    const struct parts *parts = &pass->image->parts;
    const json_t *layers = json_object_get(manifest, "layers");
    string_list present = {0};
    *missing = NULL;
    for (size_t i = 0; i <= json_array_size(layers); i++) {
        const json_t *part =
            i ? json_array_get(layers, i - 1) : json_object_get(manifest, "config");
        const char *name = parts_blob_name(pass->pool, json_text_of(part, "digest"), pass->error);
        if (!name)
            return false;
        if (!parts_have(parts, name))
            *missing = name;
        else if (i && !VECTOR_PUSH(pass->pool, pass->error, &present, name))
            return false;
    }
    FOR_EACH (name, &present) {
        if (*missing ? !VECTOR_PUSH(pass->pool, pass->error, &pass->strays,
                                    (struct stray_layer){*name, *missing})
                     : !table_put_text(pass->pool, &pass->opened, *name, pass, pass->error))
            return false;
    }
    return true;
}

/* docker save lists all the platforms of an index, also those that were never pulled. Of those it
 * has the manifest or nothing. An attestation's platform is "unknown". */
static bool pass_over(struct pass *pass, const json_t *descriptor, const char *missing) {
    struct buffer name = {.pool = pass->pool, .error = pass->error};
    add_platform(&name, json_object_get(descriptor, "platform"));
    if (name.failed || pass->updates || text_starts_with(buffer_text(&name), "/unknown"))
        return !name.failed;
    pass->missing = pass->missing ? pass->missing : missing;
    return node_add_note(pass->node,
                         pool_format(pass->pool, pass->error,
                                     "it lists %s without holding its layers, so that platform "
                                     "is left as it is",
                                     buffer_text(&name) + 1),
                         pass->error);
}

/* A platform that was never pulled has only layers that it shares with one that was. */
static bool check_absent_platforms(const struct pass *pass) {
    const char *missing = pass->image->platforms.count ? NULL : pass->missing;
    FOR_EACH (stray, &pass->strays)
        missing = table_get_text(&pass->opened, stray->name) ? missing : stray->missing;
    return !missing || parts_refuse_missing(missing, pass->error);
}

/* NOLINTNEXTLINE(misc-no-recursion): LIMIT_DEPTH bounds it. */
static bool take_descriptor(struct pass *pass, json_t *descriptor, unsigned depth, bool *changes) {
    const char *digest = json_text_of(descriptor, "digest");
    const char *name = parts_blob_name(pass->pool, digest, pass->error);
    if (!name ||
        !within_limit(++pass->descriptor_count, DESCRIPTOR_LIMIT, "manifests", pass->error))
        return false;
    if (depth && !parts_have(&pass->image->parts, name))
        return pass_over(pass, descriptor, name);
    json_t *document = parts_read_json(&pass->image->parts, name, digest, pass->error);
    const char *missing = NULL;
    bool is_new = false;
    size_t start = pass->reached.count;
    bool taken = document && (!parts_is_image(document) || find_missing(pass, document, &missing));
    if (taken && json_object_get(document, "manifests"))
        taken = take_index(pass, document, depth + 1, &is_new);
    else if (taken && missing && depth)
        taken = pass_over(pass, descriptor, missing);
    else if (taken && parts_is_image(document))
        taken = take_manifest(pass, document, &is_new);
    if (taken && (pass->updates ? is_new : pass->reached.count > start))
        taken = add_replaced(pass, digest, start);
    if (taken && is_new)
        taken = replace_document(pass, descriptor, document);
    if (is_new)
        json_object_del(json_object_get(descriptor, "annotations"), "config.digest");
    *changes |= is_new;
    json_decref(document);
    return taken;
}

/* NOLINTNEXTLINE(misc-no-recursion): as above. */
static bool take_index(struct pass *pass, json_t *index, unsigned depth, bool *changes) {
    json_t *descriptors = json_object_get(index, "manifests");

    bool taken = within_limit(depth, LIMIT_DEPTH, "levels of indexes", pass->error) &&
                 (json_is_array(descriptors) || json_is_null(descriptors) ||
                  FAIL_DAMAGED(pass->error, "an index lists no manifests"));
    for (size_t i = 0; taken && i < json_array_size(descriptors); i++)
        taken = take_descriptor(pass, json_array_get(descriptors, i), depth, changes);
    return taken && take_attestations(pass, descriptors, changes);
}

static bool take_docker_image(struct pass *pass, json_t *entry, bool *changes) {
    const char *name = json_text_of(entry, "Config");
    const struct member *config = parts_member(&pass->image->parts, name);
    json_t *layers = json_object_get(entry, "Layers");
    if (!config)
        return FAIL_DAMAGED(pass->error, "its config %.200s is missing", name ? name : "");
    const char *digest = digest_text(pass, config->digest);
    const struct platform *platform =
        digest && within_limit(++pass->descriptor_count, DESCRIPTOR_LIMIT, "manifests", pass->error)
            ? take_platform(pass, name, digest, layers)
            : NULL;
    if (!platform || !platform->config.digest)
        return platform != NULL;
    *changes = true;
    remove_replaced(layers, platform);
    name = parts_blob_name(pass->pool, platform->config.digest, pass->error);
    if (!name || !json_put(entry, "Config", json_string(name), pass->error))
        return false;
    if (!platform->layer.digest)
        return true;
    name = parts_blob_name(pass->pool, platform->layer.digest, pass->error);
    return name && append(layers, json_string(name), pass->error);
}

static bool go_through(struct image *image, bool updates, struct bytes *oci, struct bytes *docker,
                       struct error *error) {
    struct node *node = image->parts.node;
    struct pass pass = {image, node, &node->input->pool, error, .updates = updates};
    bool changes = false;
    json_t *index = oci->size ? json_parse_object(*oci, OCI_INDEX, error) : NULL;
    bool taken = !oci->size || (index && take_index(&pass, index, 0, &changes) &&
                                (!changes || json_to_bytes(pass.pool, index, oci, error)));
    json_decref(index);
    taken = taken && check_absent_platforms(&pass);
    if (!taken || !docker->size)
        return taken;
    json_t *images = json_parse_array(*docker, DOCKER_INDEX, error);
    changes = false;
    taken = images != NULL;
    for (size_t i = 0; taken && i < json_array_size(images); i++)
        taken = take_docker_image(&pass, json_array_get(images, i), &changes);
    taken = taken && (!changes || json_to_bytes(pass.pool, images, docker, error));
    json_decref(images);
    return taken;
}

bool manifests_visit(struct image *image, struct bytes oci, struct bytes docker,
                     struct error *error) {
    return go_through(image, false, &oci, &docker, error);
}

bool manifests_update(struct image *image, struct bytes *oci, struct bytes *docker,
                      struct error *error) {
    return go_through(image, true, oci, docker, error);
}
