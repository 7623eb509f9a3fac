#include "commands/mirror/repodata.h"

#include "base/limits.h"
#include "base/monitor.h"
#include "base/system.h"
#include "base/text.h"
#include "commands/mirror/pins.h"
#include "formats/conda_spec.h"
#include "formats/packages.h"

#include <stdio.h>

#define REPODATA_SIZE_LIMIT (4 * GIB)
#define REMEDY "fetch it again, or index the source again"

/* Version 2 adds a base_url, which would lead away from the mirror. */
enum {
    NEWEST_VERSION = 2
};

/* More than the 211 characters of CEP 26, and than TEXT_ARGUMENT gives with an extension. */
enum {
    NAME_LIMIT = 320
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

static bool for_each_member_unless_null(struct bytes value, json_visitor *visit, void *context,
                                        struct error *error) {
    return text_take(&value, "null") || json_for_each_member(value, visit, context, error);
}

struct record_list {
    struct folder *folder;
    enum record_form form;
    const char *extension; /* That its keys lack. */
};

static bool take_record(void *context, struct bytes name, struct bytes value, struct error *error) {
    (void)error;
    const struct record_list *section = context;
    char whole[NAME_LIMIT];
    if (section->extension[0]) {
        snprintf(whole, sizeof whole, "%.*s%s", TEXT_ARGUMENT(name), section->extension);
        name = bytes_of_text(whole);
    }
    struct mirrored *package = table_get(&section->folder->by_name, name);
    if (package)
        package->records[section->form] = value;
    return true;
}

/* Its keys are extensions without their dot (CEP 48). */
static bool take_v3(void *folder, struct bytes name, struct bytes value, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct record_list section = {folder, RECORD_V3, sections[i].extension};
        if (text_is(name, section.extension + 1))
            return for_each_member_unless_null(value, take_record, &section, error);
    }
    return true;
}

static bool take_info(void *folder, struct bytes name, struct bytes value, struct error *error) {
    (void)error;
    if (text_is(name, "channel_relations") && value.data[0] == '{')
        ((struct folder *)folder)->relations = value;
    return true;
}

static bool take_section(void *folder, struct bytes name, struct bytes value, struct error *error) {
    unsigned version;
    if (text_is(name, "repodata_version") && text_take_number(&value, &version) &&
        version > NEWEST_VERSION)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                         "its repodata_version is newer than this fatpatch");
    if (text_is(name, "info"))
        return for_each_member_unless_null(value, take_info, folder, error);
    if (text_is(name, "v3"))
        return for_each_member_unless_null(value, take_v3, folder, error);
    return !(text_is(name, sections[0].key) || text_is(name, sections[1].key)) ||
           for_each_member_unless_null(value, take_record,
                                       &(struct record_list){folder, RECORD_CLASSIC, ""}, error);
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
        memset((*package)->records, 0, sizeof(*package)->records);
    folder->relations = (struct bytes){0};
    blob_release(&text);
    return error->status == FATBIN_ERROR_DAMAGED && FAIL_ADVISING(error, REMEDY);
}

static json_t *parse_record(const struct mirrored *package, enum record_form form,
                            struct error *error) {
    json_t *record = json_parse_object(package->records[form], package->name, error);
    if (!record) {
        error_add_context(error, "in the source's repodata");
        error_set_remedy(error, REMEDY);
    }
    return record;
}

bool repodata_stated_hash(struct pool *pool, const struct mirrored *package, const char **sha256,
                          struct error *error) {
    json_t *record =
        parse_record(package, package->records[RECORD_V3].size ? RECORD_V3 : RECORD_CLASSIC, error);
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

/* The build number stays, since a higher one would beat upstream's next build, or another variant.
 */
static bool describe_revision(struct pool *pool, json_t *record, const struct revision *file,
                              struct error *error) {
    json_int_t timestamp = json_integer_value(json_object_get(record, "timestamp"));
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

/* The time at which it entered the index is its own (CEP 47). */
static bool state_needs(struct pool *pool, json_t *record, const struct revision *file,
                        enum record_form form, struct error *error) {
    arch_list gpus = {0};
    if (json_object_get(record, "indexed_timestamp") &&
        !json_put(record, "indexed_timestamp", json_integer(file->published * 1000), error))
        return false;
    if (file->cuda_major &&
        !conda_record_require_cuda(record, file->cuda_major, form == RECORD_V3, error))
        return false;
    return revision_list_gpus(pool, file, &gpus, error) &&
           (!gpus.count || conda_record_admit_gpus(record, &gpus, error));
}

struct writer {
    struct buffer text;
    struct pins pins;
    size_t v3_count;
};

/* Before a member or an item. */
static const char *separator(const struct buffer *text) {
    return !text->failed && is_one_of(text->content.items[text->content.count - 1], "{[") ? ""
                                                                                          : ",";
}

static bool add_record(struct writer *writer, const struct mirrored *package,
                       const struct revision *file, const struct record_list *section,
                       struct error *error) {
    static const char *const of_the_source[] = {"url", "fn", "channel"};
    struct pool *pool = writer->pins.pool;
    json_t *record = parse_record(package, section->form, error);
    for (size_t i = 0; i < COUNT_OF(of_the_source); i++)
        json_object_del(record, of_the_source[i]);
    bool added = record && conda_record_edit_specs(record, pins_widen, &writer->pins, error);
    if (added && file->number)
        added = describe_revision(pool, record, file, error) &&
                state_needs(pool, record, file, section->form, error);
    added = added && json_put(record, "sha256", json_string(file->sha256), error) &&
            json_put(record, "md5", json_string(file->md5), error) &&
            json_put(record, "size", json_integer((json_int_t)file->stamp.size), error);
    if (added) {
        size_t cut = section->form == RECORD_V3 ? strlen(section->extension) : 0;
        buffer_format(&writer->text, "%s\n\"%.*s\":", separator(&writer->text),
                      (int)(strlen(file->name) - cut), file->name);
        json_append(&writer->text, record);
        writer->v3_count += section->form == RECORD_V3;
    }
    json_decref(record);
    return added && !writer->text.failed;
}

static bool add_section(struct writer *writer, const char *key, const struct record_list *section,
                        struct error *error) {
    buffer_format(&writer->text, "%s\n\"%s\":{", separator(&writer->text), key);
    FOR_EACH (each, &section->folder->packages) {
        const struct mirrored *package = *each;
        if (package->listing != LISTING_OFFERED || !package->records[section->form].size ||
            !text_ends_with(package->name, section->extension))
            continue;
        FOR_EACH (file, &package->revisions) {
            if (file->is_present && !add_record(writer, package, file, section, error))
                return false;
        }
    }
    buffer_format(&writer->text, "\n}");
    return !writer->text.failed;
}

static bool add_sections(struct writer *writer, struct folder *folder, enum record_form form,
                         struct error *error) {
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct record_list section = {folder, form, sections[i].extension};
        if (!add_section(writer, form == RECORD_V3 ? section.extension + 1 : sections[i].key,
                         &section, error))
            return false;
    }
    return true;
}

static bool add_v3(struct writer *writer, struct folder *folder, struct error *error) {
    bool has_any = false;
    FOR_EACH (package, &folder->packages)
        has_any |= (*package)->records[RECORD_V3].size > 0;
    if (!has_any)
        return true;
    buffer_format(&writer->text, ",\n\"v3\":{");
    bool added = add_sections(writer, folder, RECORD_V3, error);
    buffer_format(&writer->text, "\n}");
    return added;
}

/* These can still be fetched by their URLs (CEP 36). */
static void add_removed(struct buffer *text, const struct folder *folder) {
    buffer_format(text, ",\n\"removed\":[");
    FOR_EACH (package, &folder->packages) {
        FOR_EACH (file, &(*package)->revisions) {
            if (file->is_present && (*package)->listing != LISTING_OFFERED)
                buffer_format(text, "%s\n\"%s\"", separator(text), file->name);
        }
    }
    buffer_format(text, "]");
}

static bool add_info(struct writer *writer, const struct folder *folder, struct error *error) {
    struct buffer *text = &writer->text;
    buffer_format(text, ",\n\"info\":{\"subdir\":\"%s\"", folder->name);
    if (writer->v3_count)
        buffer_format(text, ",\"repodata_revisions\":{\"v3\":{\"n_packages\":%zu}}",
                      writer->v3_count);
    if (folder->relations.size) {
        json_t *relations = json_parse_object(folder->relations, "its channel_relations", error);
        if (!relations)
            return FAIL_ADVISING(error, REMEDY);
        buffer_format(text, ",\"channel_relations\":");
        json_append(text, relations);
        json_decref(relations);
    }
    buffer_format(text, "}");
    return true;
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

bool repodata_write(struct mirror_directory *output, struct folder *folder, struct error *error) {
    struct pool pool = {0};
    struct writer writer = {{.pool = &pool, .error = error}, .pins = {.pool = &pool}};
    struct buffer *text = &writer.text;
    string_list names = {0};
    buffer_format(text, "{");
    bool sound = pins_start(&writer.pins, &output->state, folder, error) &&
                 repodata_list_files(&pool, folder, &names, error) &&
                 add_sections(&writer, folder, RECORD_CLASSIC, error) &&
                 add_v3(&writer, folder, error) && add_info(&writer, folder, error);
    add_removed(text, folder);
    buffer_format(text, ",\n\"repodata_version\":1}\n");
    sound = sound && !text->failed &&
            mirror_write(output, names.items[0], buffer_bytes(text), error) &&
            write_compressed(output, names.items[1], buffer_bytes(text), error);
    pool_free(&pool);
    return sound;
}
