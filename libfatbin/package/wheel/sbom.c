#include "base/system.h"
#include "package/json.h"
#include "package/wheel/wheel.h"

static json_t *describe_file(const char *name, const struct digest *digest) {
    return json_pack("{ss ss s[{ss so}]}", "type", "file", "name", name, "hashes", "alg", "SHA-256",
                     "content", json_digest(digest));
}

static const char *list_ptxas(struct pool *pool, const struct unit *unit, struct error *error) {
    struct buffer versions = {.pool = pool, .error = error};
    const struct plan *plan = &unit->subject->plan;
    FOR_EACH (module, &plan->modules) {
        for (size_t i = 0; i < plan->targets->count; i++) {
            const struct job *job = module->verdicts[i].job;
            if (job && !strstr(buffer_text(&versions), job->ptxas->version_text))
                buffer_format(&versions, "%s%s", versions.content.count ? "," : "",
                              job->ptxas->version_text);
        }
    }
    return versions.failed ? NULL : buffer_text(&versions);
}

static bool add_component(struct pool *pool, json_t *components, const struct unit *unit,
                          const struct run *run, struct error *error) {
    json_t *component = describe_file(unit->name, &unit->subject->patched_digest);
    if (json_array_append_new(components, component) != 0)
        return FAIL_NO_MEMORY(error);
    return json_put(component, "pedigree",
                    json_pack("{s[o] ss}", "ancestors", describe_file(unit->name, &unit->digest),
                              "notes", run->operation->description),
                    error) &&
           json_put(component, "properties",
                    json_pack("[{ss ss} {ss ss}]", "name", "fatpatch:targets", "value",
                              run->target_names, "name", "fatpatch:ptxas", "value",
                              list_ptxas(pool, unit, error)),
                    error);
}

/* Without SOURCE_DATE_EPOCH there is no time, so that the wheel is still reproducible. */
static bool add_timestamp(json_t *metadata, const struct run *run, struct error *error) {
    if (run->source_date < 0)
        return true;
    struct tm time = system_calendar(run->source_date);
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &time);
    return json_put(metadata, "timestamp", json_string(text), error);
}

bool wheel_make_sbom(struct pool *pool, const struct input *input, const struct run *run,
                     struct bytes *text, struct error *error) {
    const struct wheel *wheel = input->state;
    const struct wheel_name *name = &wheel->new_name;
    json_t *document =
        json_pack("{ss ss si s{s{s[{ss ss ss}]} s{ss ss ss}} s[]}", "bomFormat", "CycloneDX",
                  "specVersion", "1.6", "version", 1, "metadata", "tools", "components", "type",
                  "application", "name", "fatpatch", "version", FATBIN_VERSION, "component", "type",
                  "library", "name", name->distribution, "version", name->version, "components");
    json_t *metadata = json_object_get(document, "metadata");
    bool made = (document || FAIL_NO_MEMORY(error)) && add_timestamp(metadata, run, error) &&
                json_put(metadata, "properties",
                         json_pack("[{ss ss}]", "name", "fatpatch:original", "value",
                                   wheel_file_name(pool, &wheel->name, error)),
                         error);
    FOR_EACH (unit, &input->units) {
        if (made && unit_changes(*unit))
            made = add_component(pool, json_object_get(document, "components"), *unit, run, error);
    }
    made = made && json_to_bytes(pool, document, text, error);
    json_decref(document);
    return made;
}

bool wheel_original_in_sbom(struct pool *pool, struct bytes text, const char **name,
                            struct error *error) {
    json_t *document = json_parse_object(text, WHEEL_SBOM_STEM, error);
    json_t *properties = json_object_get(json_object_get(document, "metadata"), "properties");
    bool is_read =
        document && json_copy_text(pool, json_array_get(properties, 0), "value", name, error);
    json_decref(document);
    return is_read;
}
