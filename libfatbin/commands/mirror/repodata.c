#include "commands/mirror/repodata.h"

#include "base/limits.h"
#include "base/monitor.h"
#include "base/system.h"
#include "base/text.h"
#include "commands/mirror/pins.h"
#include "formats/packages.h"
#include "formats/records/json.h"

#define REPODATA_SIZE_LIMIT (4 * GIB)
#define REMEDY "fetch it again, or index the source again"

/* Version 2 adds a base_url, which would lead away from the mirror. */
enum {
    NEWEST_VERSION = 2
};

static const struct {
    const char *key;
    const char *extension;
} sections[] = {{"packages", ".tar.bz2"}, {"packages.conda", ".conda"}};

static struct blob *decompress(struct bytes stored, const struct tree *tree, struct error *error) {
    struct draft *draft = draft_create(system_temporary_directory(), error);
    struct decoder *decoder = draft ? decoder_open(compression_of(stored), stored, error) : NULL;
    bool sound = decoder != NULL;
    for (struct bytes block = {.size = DECODER_BLOCK_SIZE};
         sound && block.size == DECODER_BLOCK_SIZE;)
        sound = decoder_take(decoder, DECODER_BLOCK_SIZE, &block, error) &&
                draft_append(draft, block, error) &&
                within_limit(draft_size(draft), REPODATA_SIZE_LIMIT, "bytes", error) &&
                monitor_continue(tree->monitor, error);
    struct blob *plain = sound ? blob_of_draft(draft, error) : NULL;
    decoder_close(decoder);
    draft_close(draft);
    return plain;
}

static bool take_record(void *context, struct bytes name, struct bytes value, struct error *error) {
    (void)error;
    struct mirrored *package = table_get(&((struct folder *)context)->by_name, name);
    if (package)
        package->record = value;
    return true;
}

static bool take_section(void *folder, struct bytes name, struct bytes value, struct error *error) {
    unsigned version;
    if (text_is(name, "repodata_version") && text_take_number(&value, &version) &&
        version > NEWEST_VERSION)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                         "its repodata_version is newer than this fatpatch");
    return !(text_is(name, sections[0].key) || text_is(name, sections[1].key)) ||
           text_take(&value, "null") || json_for_each_member(value, take_record, folder, error);
}

bool repodata_read(struct folder *folder, const struct tree *tree, struct error *error) {
    struct blob *text = blob_of_file(folder->repodata_path, error);
    if (text && compression_of(text->bytes)) {
        struct blob *stored = text;
        text = decompress(stored->bytes, tree, error);
        blob_release(&stored);
    }
    if (text && json_for_each_member(text->bytes, take_section, folder, error)) {
        folder->repodata = text;
        return true;
    }
    FOR_EACH (package, &folder->packages)
        (*package)->record = (struct bytes){0};
    blob_release(&text);
    return error->status == FATBIN_ERROR_DAMAGED && FAIL_ADVISING(error, REMEDY);
}

static json_t *parse_record(const struct mirrored *package, struct error *error) {
    json_t *record = json_parse_object(package->record, package->name, error);
    if (!record) {
        error_add_context(error, "in the source's repodata");
        error_set_remedy(error, REMEDY);
    }
    return record;
}

bool repodata_stated_hash(struct pool *pool, const struct mirrored *package, const char **sha256,
                          struct error *error) {
    json_t *record = parse_record(package, error);
    bool is_read = record && json_copy_text(pool, record, "sha256", sha256, error);
    json_decref(record);
    return is_read;
}

bool repodata_list_files(struct pool *pool, const struct folder *folder, string_list *names,
                         struct error *error) {
    const char *plain = pool_format(pool, error, "%s/repodata.json", folder->name);
    const char *compressed = plain ? pool_format(pool, error, "%s.zst", plain) : NULL;
    return compressed && VECTOR_PUSH(pool, error, names, plain) &&
           VECTOR_PUSH(pool, error, names, compressed);
}

static bool widen_pins(struct pins *pins, json_t *list, struct error *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *old = json_string_value(json_array_get(list, i));
        const char *wide = old ? pins_widen(pins, old, error) : NULL;
        if (old && (!wide || (wide != old && json_array_set_new(list, i, json_string(wide)) != 0)))
            return FAIL_NO_MEMORY(error);
    }
    return true;
}

/* The build number stays, since a higher one would beat upstream's next build, or another variant.
 */
static bool describe_revision(struct pool *pool, json_t *record, const struct revision *file,
                              json_int_t timestamp, struct error *error) {
    struct conda_name name;
    char *text = pool_copy(pool, bytes_of_text(file->name), error);
    json_object_del(record, "legacy_bz2_md5");
    json_object_del(record, "legacy_bz2_size");
    return text &&
           (conda_split_name(text, &name) ||
            FAIL_DAMAGED(error, "%s is no package's name", file->name)) &&
           json_put(record, "build", json_string(name.build), error) &&
           json_put(record, "timestamp",
                    json_integer(conda_later_timestamp(timestamp, file->number)), error);
}

static bool add_records(struct buffer *text, struct pins *pins, const struct mirrored *package,
                        struct error *error) {
    static const char *const of_the_source[] = {"url", "fn", "channel"};
    json_t *record = parse_record(package, error);
    json_int_t timestamp = json_integer_value(json_object_get(record, "timestamp"));
    bool added = record && widen_pins(pins, json_object_get(record, "depends"), error) &&
                 widen_pins(pins, json_object_get(record, "constrains"), error);
    for (size_t i = 0; i < COUNT_OF(of_the_source); i++)
        json_object_del(record, of_the_source[i]);
    FOR_EACH (file, &package->revisions) {
        if (!added || !file->is_present)
            continue;
        added = (!file->number || describe_revision(pins->pool, record, file, timestamp, error)) &&
                json_put(record, "sha256", json_string(file->sha256), error) &&
                json_put(record, "md5", json_string(file->md5), error) &&
                json_put(record, "size", json_integer((json_int_t)file->stamp.size), error);
        if (!added)
            break;
        buffer_format(text,
                      "%s\n\"%s\":", text->content.items[text->content.count - 1] == '{' ? "" : ",",
                      file->name);
        json_append(text, record);
    }
    json_decref(record);
    return added && !text->failed;
}

static bool write_compressed(struct mirror_directory *output, const char *name, struct bytes text,
                             struct error *error) {
    struct draft *draft = draft_create(system_temporary_directory(), error);
    struct encoder *encoder =
        draft ? encoder_open(COMPRESSION_ZSTD, draft, output->tree->options.jobs,
                             output->tree->monitor, error)
              : NULL;
    bool encoded = encoder_close(encoder, encoder && encoder_write(encoder, text, error), error);
    struct blob *stored = encoded ? blob_of_draft(draft, error) : NULL;
    bool written = stored && mirror_write(output, name, stored->bytes, error);
    blob_release(&stored);
    draft_close(draft);
    return written;
}

bool repodata_write(struct mirror_directory *output, const struct folder *folder,
                    struct error *error) {
    struct pool pool = {0};
    struct pins pins = {.pool = &pool};
    struct buffer text = {.pool = &pool, .error = error};
    string_list names = {0};
    bool sound = pins_start(&pins, &output->state, folder, error) &&
                 repodata_list_files(&pool, folder, &names, error);
    buffer_format(&text, "{\"info\":{\"subdir\":\"%s\"}", folder->name);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        buffer_format(&text, ",\n\"%s\":{", sections[i].key);
        FOR_EACH (package, &folder->packages) {
            if ((*package)->record.size && text_ends_with((*package)->name, sections[i].extension))
                sound = sound && !text.failed && add_records(&text, &pins, *package, error);
        }
        buffer_format(&text, "\n}");
    }
    buffer_format(&text, ",\n\"removed\":[],\"repodata_version\":1}\n");
    sound = sound && !text.failed &&
            mirror_write(output, names.items[0], buffer_bytes(&text), error) &&
            write_compressed(output, names.items[1], buffer_bytes(&text), error);
    pool_free(&pool);
    return sound;
}
