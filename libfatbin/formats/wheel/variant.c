#include "formats/wheel_variant.h"

#include "base/text.h"
#include "formats/records/archive_records.h"
#include "formats/wheel/wheel.h"

#define VARIANT_FILE "variant.json"
/* It stands between the first label and a hash of the properties. */
#define LABEL_MARK ".fatpatch"

bool variant_has_name(struct bytes name) {
    struct bytes directory;
    return text_take_word(&name, "/", &directory) && text_contains(directory, ".dist-info") &&
           text_is(name, "/" VARIANT_FILE);
}

static const struct zip_member *find_member(const struct zip *zip) {
    FOR_EACH (member, &zip->members) {
        if (variant_has_name(bytes_of_text(member->name)))
            return member;
    }
    return NULL;
}

const char *variant_label(json_t *document) {
    return json_object_iter_key(json_object_iter(json_object_get(document, "variants")));
}

/* The specification has a tool stop at a major version that it does not know. */
static bool check_document(json_t *document, const char *label, struct error *error) {
    const char *schema = json_text_of(document, "$schema");
    struct bytes version =
        bytes_of_text(schema && strrchr(schema, '/') ? strrchr(schema, '/') : "");
    unsigned major;
    if (text_take(&version, "/v") && text_take_number(&version, &major) && major > 1)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                         "its " VARIANT_FILE " is newer than this fatpatch");
    if (json_object_size(json_object_get(document, "variants")) != 1)
        return FAIL_DAMAGED(error, "its " VARIANT_FILE " must have exactly one variant");
    return !label || strcmp(label, variant_label(document)) == 0 ||
           FAIL_DAMAGED(error, "its " VARIANT_FILE " is not about the variant %s", label);
}

json_t *variant_read(struct bytes wheel, const char *label, struct error *error) {
    struct pool pool = {0};
    struct zip zip;
    struct bytes text;
    const struct zip_member *member = NULL;
    if (zip_open(&pool, wheel, &(struct budget){0}, &zip, error) && !(member = find_member(&zip)))
        (void)FAIL_DAMAGED(error, "its name has a variant's label, but it has no " VARIANT_FILE);
    json_t *document = member && zip_read(&pool, member, &text, error)
                           ? json_parse_object(text, VARIANT_FILE, error)
                           : NULL;
    pool_free(&pool);
    if (!document || check_document(document, label, error))
        return document;
    json_decref(document);
    return NULL;
}

static json_t *namespaces_of(const json_t *document) {
    return json_object_get(json_object_get(document, "default-priorities"), "namespace");
}

/* Of two lists of namespaces, the longer starts with the shorter. */
bool variant_merge(json_t *release, json_t *document, struct error *error) {
    bool is_longer =
        json_array_size(namespaces_of(document)) > json_array_size(namespaces_of(release));
    if (is_longer)
        json_object_del(release, "default-priorities");
    return (json_object_update_missing(release, document) == 0 &&
            json_object_update_missing(json_object_get(release, "variants"),
                                       json_object_get(document, "variants")) == 0) ||
           FAIL_NO_MEMORY(error);
}

struct bytes variant_first_label(const char *label) {
    return bytes_of(label, bytes_find(bytes_of_text(label), 0, bytes_of_text(LABEL_MARK)));
}

/* The values are a set in lexical order. */
static bool add_value(json_t *values, json_t *value, bool *is_changed, struct error *error) {
    if (!value)
        return FAIL_NO_MEMORY(error);
    size_t place = 0;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *known = json_string_value(json_array_get(values, i));
        int order = known ? strcmp(known, json_string_value(value)) : -1;
        place += order < 0;
        if (!order) {
            json_decref(value);
            return true;
        }
    }
    *is_changed = true;
    return json_array_insert_new(values, place, value) == 0 || FAIL_NO_MEMORY(error);
}

/* A machine needs to suit only one of a feature's values. */
static bool admits_older_cuda(const json_t *bounds, unsigned major) {
    for (size_t i = 0; i < json_array_size(bounds); i++) {
        const char *bound = json_string_value(json_array_get(bounds, i));
        struct bytes text = bytes_of_text(bound ? bound : "");
        unsigned stated;
        if (text_take_number(&text, &stated) && stated < major)
            return true;
    }
    return false;
}

/* These are the features of NVIDIA's provider. One that is not stated restricts nothing. */
static bool state_facts(json_t *nvidia, struct variant_facts *facts, bool *is_changed,
                        struct error *error) {
    json_t *gpus = json_object_get(nvidia, "sm_arch");
    json_t *bounds = json_object_get(nvidia, "cuda_version_lower_bound");
    FOR_EACH (gpu, &facts->gpus) {
        if (json_array_size(gpus) &&
            !add_value(gpus, json_sprintf("%u_real", gpu->number), is_changed, error))
            return false;
    }
    if (!json_array_size(bounds))
        facts->cuda_major = 0;
    if (!admits_older_cuda(bounds, facts->cuda_major))
        return true;
    json_array_clear(bounds);
    return add_value(bounds, json_sprintf("%u.0", facts->cuda_major), is_changed, error);
}

static bool relabel(struct node *node, json_t *document, json_t *properties, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state;
    struct buffer stated = {.pool = pool, .error = error};
    if (text_contains(wheel->metadata_text, "variant_label"))
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "mirror it as it is with --exclude",
                         "its new code needs another variant label, and its requirements depend "
                         "on the one that it has");
    json_append(&stated, properties);
    struct digest digest = digest_of(buffer_bytes(&stated));
    const char *label = pool_format(pool, error, "%.*s" LABEL_MARK "%.8s",
                                    TEXT_ARGUMENT(variant_first_label(wheel->name.label)),
                                    digest_hex(&digest).text);
    struct bytes text;
    if (stated.failed || !label ||
        !json_put(document, "variants", json_pack("{sO}", label, properties), error) ||
        !json_to_bytes(pool, document, &text, error))
        return false;
    member_change(archive_find_member(node, find_member(&wheel->zip)->name), text, digest_of(text));
    wheel->new_name.label = label;
    return true;
}

bool variant_revise(struct node *node, struct variant_facts *facts, const char **label,
                    struct error *error) {
    const struct wheel *wheel = node->state;
    *label = "";
    if (!wheel->name.label[0]) {
        facts->cuda_major = 0;
        return true;
    }
    json_t *document = variant_read(node->content->bytes, wheel->name.label, error);
    json_t *properties = json_object_get(json_object_get(document, "variants"), wheel->name.label);
    bool is_changed = false;
    bool revised = document &&
                   state_facts(json_object_get(properties, "nvidia"), facts, &is_changed, error) &&
                   (!is_changed || relabel(node, document, properties, error));
    json_decref(document);
    *label = wheel->new_name.label;
    return revised;
}
