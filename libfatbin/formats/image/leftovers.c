#include "formats/image/leftovers.h"

#include "base/limits.h"
#include "formats/image/history.h"

struct search {
    const struct parts *parts;
    struct pool *pool;
    struct error *error;
    size_t descriptor_count;
    struct table used;
    string_list *own;
};

/* Of a descriptor, or of a path in docker's list. It is "" for what could be no part of ours. */
static const char *name_of(const struct search *search, const json_t *reference) {
    const char *path = search->parts->directory ? NULL : json_string_value(reference);
    struct error error;
    const char *name =
        path ? pool_copy(search->pool, bytes_of_text(path), &error)
             : parts_blob_name(search->pool, json_text_of(reference, "digest"), &error);
    if (!name && error.status == FATBIN_ERROR_DAMAGED)
        return "";
    if (!name)
        *search->error = error;
    const struct member *member = parts_member(search->parts, name);
    return member ? member->name : name;
}

static bool take_name(struct search *search, const char *name, bool is_own) {
    return table_put_text(search->pool, &search->used, name, search, search->error) &&
           (!is_own || VECTOR_PUSH(search->pool, search->error, search->own, name));
}

static bool take_image(struct search *search, const json_t *config, const json_t *layers,
                       bool is_image, bool *is_own) {
    const char *name = name_of(search, config);
    size_t own_count = 0;
    if (name && is_image && parts_have(search->parts, name)) {
        json_t *document = parts_read_json(search->parts, name, NULL, search->error);
        if (!document)
            return false;
        own_count = history_count_own(document);
        json_decref(document);
    }
    *is_own = own_count > 0;
    bool taken = take_name(search, name, *is_own);
    for (size_t i = 0; taken && i < json_array_size(layers); i++)
        taken = take_name(search, name_of(search, json_array_get(layers, i)),
                          i + own_count >= json_array_size(layers));
    return taken;
}

/* An index or a manifest is ours if it leads to a layer of ours. */
/* NOLINTNEXTLINE(misc-no-recursion): LIMIT_DEPTH bounds it. */
static bool take_document(struct search *search, const json_t *document, unsigned depth,
                          bool *is_own) {
    const json_t *descriptors = json_object_get(document, "manifests");
    bool taken = within_limit(depth, LIMIT_DEPTH + 1, "levels of indexes", search->error) &&
                 take_image(search, json_object_get(document, "config"),
                            json_object_get(document, "layers"), parts_is_image(document), is_own);
    for (size_t i = 0; taken && i < json_array_size(descriptors); i++) {
        const char *name = name_of(search, json_array_get(descriptors, i));
        if (name && !parts_have(search->parts, name))
            continue;
        json_t *inner = parts_read_json(search->parts, name, NULL, search->error);
        bool is_inner_own = false;
        taken = inner &&
                within_limit(++search->descriptor_count, DESCRIPTOR_LIMIT, "manifests",
                             search->error) &&
                take_document(search, inner, depth + 1, &is_inner_own) &&
                take_name(search, name, is_inner_own);
        *is_own |= is_inner_own;
        json_decref(inner);
    }
    return taken;
}

static bool go_through(struct search *search, struct bytes oci, struct bytes docker) {
    bool is_own;
    json_t *index = oci.size ? json_parse_object(oci, OCI_INDEX, search->error) : NULL;
    bool taken = !oci.size || (index && take_document(search, index, 0, &is_own));
    json_decref(index);
    if (!taken || !docker.size)
        return taken;
    json_t *images = json_parse_array(docker, DOCKER_INDEX, search->error);
    taken = images != NULL;
    for (size_t i = 0; taken && i < json_array_size(images); i++) {
        const json_t *entry = json_array_get(images, i);
        taken = take_image(search, json_object_get(entry, "Config"),
                           json_object_get(entry, "Layers"), true, &is_own);
    }
    json_decref(images);
    return taken;
}

bool leftovers_list_own(const struct parts *parts, struct bytes oci, struct bytes docker,
                        string_list *own, struct error *error) {
    struct search search = {parts, &parts->node->input->pool, error, .own = own};
    return go_through(&search, oci, docker);
}

bool leftovers_remove(const struct parts *parts, struct bytes oci, struct bytes docker,
                      const string_list *own, struct error *error) {
    struct search search = {parts, &parts->node->input->pool, error, .own = &(string_list){0}};
    bool removed = !own->count || go_through(&search, oci, docker);
    FOR_EACH (name, own)
        removed =
            removed && (table_get_text(&search.used, *name) || parts_remove(parts, *name, error));
    return removed;
}
