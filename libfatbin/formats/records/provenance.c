#include "formats/records/provenance.h"

#include "base/json_writer.h"
#include "base/system.h"
#include "base/text.h"
#include "base/utf8.h"
#include "formats/records/files.h"
#include "formats/records/json.h"

#define VERSION "2"
#define VERSION_PROPERTY "fatpatch:record-version"
#define INPUT_PROPERTY "fatpatch:original"
#define TARGETS_PROPERTY "fatpatch:targets"
#define PTXAS_PROPERTY "fatpatch:ptxas"
#define HASH "SHA-256"

static bool is_same(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* JSON has no way to hold a name that is not UTF-8, so such a one is escaped as in a URL. */
static const char *spell(struct pool *pool, const char *name, struct error *error) {
    struct buffer text = {.pool = pool, .error = error};
    if (!name || utf8_is_valid(name))
        return name;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        buffer_format(&text, *at < 0x80 && *at != '%' ? "%c" : "%%%02X", *at);
    return text.failed ? NULL : buffer_text(&text);
}

/* Where a file was changed again, its original stays the first one. Our own notes are short. */
static bool put_file(struct provenance *record, struct provenance_file file, struct error *error) {
    struct provenance_file *kept = table_get_text(&record->by_name, file.name);
    if (kept && file.notes && kept->notes && is_same(kept->sha256, file.original_sha256)) {
        file.original_sha256 = kept->original_sha256;
        file.notes = strnlen(kept->notes, KIB) == KIB || strstr(kept->notes, file.notes)
                         ? kept->notes
                         : pool_format(record->pool, error, "%s %s", kept->notes, file.notes);
        if (!file.notes)
            return false;
    }
    if (!kept) {
        kept = POOL_NEW(record->pool, struct provenance_file, 1, error);
        if (!kept || !table_put_text(record->pool, &record->by_name, file.name, kept, error) ||
            !VECTOR_PUSH(record->pool, error, &record->files, kept))
            return false;
    }
    *kept = file;
    return true;
}

/* An image's own layer is replaced, so its input may be the same again. */
static bool put_input(struct provenance *record, struct provenance_input input,
                      struct error *error) {
    size_t count = record->inputs.count;
    if (count && input.sha256 && is_same(record->inputs.items[count - 1].sha256, input.sha256))
        record->inputs.count--;
    return VECTOR_PUSH(record->pool, error, &record->inputs, input);
}

/* Of an array of objects, the first whose `key` has that text. */
static const json_t *find_item(const json_t *array, const char *key, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (is_same(json_text_of(json_array_get(array, i), key), text))
            return json_array_get(array, i);
    }
    return NULL;
}

static bool read_property(struct pool *pool, const json_t *object, const char *name,
                          const char **value, struct error *error) {
    const json_t *property = find_item(json_object_get(object, "properties"), "name", name);
    return json_copy_text(pool, property, "value", value, error);
}

static bool read_hash(struct pool *pool, const json_t *component, const char **hash,
                      struct error *error) {
    const json_t *item = find_item(json_object_get(component, "hashes"), "alg", HASH);
    if (!json_copy_text(pool, item, "content", hash, error))
        return false;
    size_t length = (size_t)2 * DIGEST_SIZE;
    return !*hash || (strlen(*hash) == length && strspn(*hash, "0123456789abcdef") == length) ||
           FAIL_DAMAGED(error, "a hash is no " HASH);
}

static bool read_name(struct pool *pool, const json_t *component, const char **name,
                      struct error *error) {
    return json_copy_text(pool, component, "name", name, error) &&
           (*name || FAIL_DAMAGED(error, "a component has no name"));
}

static const json_t *ancestors_of(const json_t *component) {
    return json_object_get(json_object_get(component, "pedigree"), "ancestors");
}

static bool read_file(struct provenance *record, const json_t *component, bool is_of_version_1,
                      struct error *error) {
    struct pool *pool = record->pool;
    struct provenance_file file = {.is_of_version_1 = is_of_version_1};
    if (!read_name(pool, component, &file.name, error) ||
        !read_hash(pool, component, &file.sha256, error) ||
        !read_hash(pool, json_array_get(ancestors_of(component), 0), &file.original_sha256, error))
        return false;
    if (!read_property(pool, component, TARGETS_PROPERTY, &file.targets, error) ||
        !read_property(pool, component, PTXAS_PROPERTY, &file.ptxas, error))
        return false;
    return json_copy_text(pool, json_object_get(component, "pedigree"), "notes", &file.notes,
                          error) &&
           put_file(record, file, error);
}

/* Version 1 has only the input's name. */
static bool read_inputs(struct provenance *record, const json_t *metadata, struct error *error) {
    const json_t *ancestors = ancestors_of(json_object_get(metadata, "component"));
    struct provenance_input input = {0};
    if (!ancestors)
        return read_property(record->pool, metadata, INPUT_PROPERTY, &input.name, error) &&
               (!input.name || put_input(record, input, error));
    for (size_t i = 0; i < json_array_size(ancestors); i++) {
        const json_t *ancestor = json_array_get(ancestors, i);
        if (!read_name(record->pool, ancestor, &input.name, error) ||
            !read_hash(record->pool, ancestor, &input.sha256, error) ||
            !put_input(record, input, error))
            return false;
    }
    return true;
}

static bool read_writers(struct provenance *record, const json_t *metadata, struct error *error) {
    const json_t *tools = json_object_get(json_object_get(metadata, "tools"), "components");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i);
        const char *version;
        if (!is_same(json_text_of(tool, "name"), "fatpatch"))
            continue;
        if (!json_copy_text(record->pool, tool, "version", &version, error) ||
            (version && !VECTOR_PUSH(record->pool, error, &record->writers, version)))
            return false;
    }
    return true;
}

static bool read_document(struct provenance *record, const json_t *document, struct error *error) {
    const json_t *metadata = json_object_get(document, "metadata");
    const json_t *components = json_object_get(document, "components");
    const char *version;
    if (!read_property(record->pool, metadata, VERSION_PROPERTY, &version, error))
        return false;
    if (version && strcmp(version, VERSION) != 0)
        return FAIL_WITH(error, FATBIN_ERROR_UNSUPPORTED, "upgrade fatpatch",
                         "it is newer than this fatpatch");
    if (!is_same(json_text_of(document, "bomFormat"), "CycloneDX") || !json_is_array(components))
        return FAIL_DAMAGED(error, "it is no CycloneDX document with components");
    for (size_t i = 0; i < json_array_size(components); i++) {
        if (!read_file(record, json_array_get(components, i), !version, error))
            return false;
    }
    return read_inputs(record, metadata, error) && read_writers(record, metadata, error);
}

bool provenance_read(struct provenance *record, const char *path, struct bytes text,
                     struct error *error) {
    json_t *document = json_parse_object(text, path, error);
    bool is_read =
        document && (read_document(record, document, error) || FAIL_IN(error, "%s", path));
    json_decref(document);
    return is_read;
}

static void write_component_start(struct json_writer *out, const char *key, const char *type,
                                  const char *name, const char *version) {
    write_object(out, key);
    write_text(out, "type", type);
    write_text(out, "name", name);
    if (version)
        write_text(out, "version", version);
}

static void write_hash(struct json_writer *out, const char *hash) {
    if (!hash)
        return;
    write_array(out, "hashes");
    write_object(out, NULL);
    write_text(out, "alg", HASH);
    write_text(out, "content", hash);
    write_object_end(out);
    write_array_end(out);
}

static void write_ancestor(struct json_writer *out, const char *type, const char *name,
                           const char *hash) {
    write_component_start(out, NULL, type, name, NULL);
    write_hash(out, hash);
    write_object_end(out);
}

static void write_property(struct json_writer *out, const char *name, const char *value) {
    if (!value)
        return;
    write_object(out, NULL);
    write_text(out, "name", name);
    write_text(out, "value", value);
    write_object_end(out);
}

static void write_file(struct json_writer *out, const struct provenance_file *file) {
    write_component_start(out, NULL, "file", file->name, NULL);
    write_hash(out, file->sha256);
    write_object(out, "pedigree");
    if (file->original_sha256) {
        write_array(out, "ancestors");
        write_ancestor(out, "file", file->name, file->original_sha256);
        write_array_end(out);
    }
    if (file->notes)
        write_text(out, "notes", file->notes);
    write_object_end(out);
    write_array(out, "properties");
    write_property(out, TARGETS_PROPERTY, file->targets);
    write_property(out, PTXAS_PROPERTY, file->ptxas);
    write_array_end(out);
    write_object_end(out);
}

/* The schema lets no tool stand twice. */
static void write_tools(struct json_writer *out, const char *name, string_list *versions) {
    VECTOR_SORT(versions, compare_strings);
    FOR_EACH (version, versions) {
        if (version > versions->items && is_same(version[-1], *version))
            continue;
        write_component_start(out, NULL, "application", name, *version);
        write_object_end(out);
    }
}

static void write_subject(struct json_writer *out, const struct provenance *record) {
    write_component_start(out, "component", record->type, record->name, record->version);
    if (record->inputs.count) {
        write_object(out, "pedigree");
        write_array(out, "ancestors");
        FOR_EACH (input, &record->inputs)
            write_ancestor(out, record->type, input->name, input->sha256);
        write_array_end(out);
        write_object_end(out);
    }
    write_object_end(out);
}

static void write_metadata(struct json_writer *out, struct provenance *record,
                           string_list *compilers, int64_t source_date) {
    write_object(out, "metadata");
    if (source_date >= 0) {
        struct tm time = system_calendar(source_date);
        char text[32];
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &time);
        write_text(out, "timestamp", text);
    }
    write_object(out, "tools");
    write_array(out, "components");
    write_tools(out, "fatpatch", &record->writers);
    write_tools(out, "ptxas", compilers);
    write_array_end(out);
    write_object_end(out);
    write_subject(out, record);
    write_array(out, "properties");
    write_property(out, INPUT_PROPERTY, provenance_made_from(record));
    write_property(out, VERSION_PROPERTY, VERSION);
    write_array_end(out);
    write_object_end(out);
}

static bool list_compilers(const struct provenance *record, string_list *compilers,
                           struct error *error) {
    FOR_EACH (file, &record->files) {
        struct bytes rest = bytes_of_text((*file)->ptxas ? (*file)->ptxas : "");
        for (struct bytes word; text_take_word(&rest, ",", &word);) {
            const char *version = pool_copy(record->pool, word, error);
            if (!version || !VECTOR_PUSH(record->pool, error, compilers, version))
                return false;
        }
    }
    return true;
}

static int compare_files(const void *a, const void *b) {
    return strcmp((*(struct provenance_file *const *)a)->name,
                  (*(struct provenance_file *const *)b)->name);
}

bool provenance_write(struct provenance *record, int64_t source_date, struct bytes *text,
                      struct error *error) {
    struct buffer buffer = {.pool = record->pool, .error = error};
    struct json_writer out = {.write = json_append_piece, .context = &buffer};
    string_list compilers = {0};
    if (!list_compilers(record, &compilers, error) ||
        !VECTOR_PUSH(record->pool, error, &record->writers, FATBIN_VERSION))
        return false;
    VECTOR_SORT(&record->files, compare_files);
    write_object(&out, NULL);
    write_text(&out, "bomFormat", "CycloneDX");
    write_text(&out, "specVersion", "1.6");
    write_number(&out, "version", 1);
    write_metadata(&out, record, &compilers, source_date);
    write_array(&out, "components");
    FOR_EACH (file, &record->files)
        write_file(&out, *file);
    write_array_end(&out);
    write_object_end(&out);
    bool is_written = json_writer_finish(&out);
    *text = buffer_bytes(&buffer);
    return is_written;
}

static int compare_archs(const void *a, const void *b) {
    return arch_compare(((const struct added_code *)a)->arch, ((const struct added_code *)b)->arch);
}

static int compare_compilers(const void *a, const void *b) {
    return ptxas_version_compare(((const struct added_code *)a)->ptxas,
                                 ((const struct added_code *)b)->ptxas);
}

static bool name_code(struct pool *pool, added_code_list *code, struct provenance_file *file,
                      struct error *error) {
    struct buffer targets = {.pool = pool, .error = error};
    struct buffer ptxas = targets;
    VECTOR_SORT(code, compare_archs);
    FOR_EACH (each, code) {
        if (each == code->items || compare_archs(each - 1, each) != 0)
            buffer_format(&targets, ",%s", arch_name(each->arch).text);
    }
    VECTOR_SORT(code, compare_compilers);
    FOR_EACH (each, code) {
        if (each == code->items || compare_compilers(each - 1, each) != 0)
            buffer_format(&ptxas, ",%u.%u.%u", each->ptxas.major, each->ptxas.minor,
                          each->ptxas.patch);
    }
    if (targets.failed || ptxas.failed)
        return false;
    file->targets = code->count ? buffer_text(&targets) + 1 : NULL;
    file->ptxas = code->count ? buffer_text(&ptxas) + 1 : NULL;
    return true;
}

bool provenance_add_file(struct provenance *record, struct provenance_file file,
                         added_code_list *code, struct error *error) {
    file.name = spell(record->pool, file.name, error);
    return file.name && name_code(record->pool, code, &file, error) &&
           put_file(record, file, error);
}

static bool has_same_code(const struct provenance_file *a, const struct provenance_file *b) {
    return is_same(a->targets, b->targets) && is_same(a->ptxas, b->ptxas);
}

bool provenance_has_same_files(const struct provenance *a, const struct provenance *b) {
    FOR_EACH (file, &a->files) {
        const struct provenance_file *other = table_get_text(&b->by_name, (*file)->name);
        if (!other || !is_same((*file)->sha256, other->sha256) || !has_same_code(*file, other))
            return false;
    }
    return a->files.count == b->files.count;
}

/* What patches have added to a member, which may be an archive itself. */
struct member_code {
    struct provenance_file names; /* Only its targets and its ptxas. */
    bool is_edited;
    bool is_partly_excluded;
};

static bool find_code(struct pool *pool, const struct member *member, struct member_code *found,
                      struct error *error) {
    added_code_list code = {0};
    *found = (struct member_code){0};
    if (!member->node)
        return true;
    FOR_EACH_NODE (node, member->node) {
        found->is_edited |= node->is_edited;
        found->is_partly_excluded |= node->excluded;
        FOR_EACH (each, &node->added_code) {
            if (!VECTOR_PUSH(pool, error, &code, *each))
                return false;
        }
    }
    return name_code(pool, &code, &found->names, error);
}

static const char *hex_of(struct pool *pool, const struct digest *digest, struct error *error) {
    return pool_copy(pool, bytes_of_text(digest_hex(digest).text), error);
}

/* Sets *file to NULL for a member of which there is nothing to say. */
static bool update_member(struct provenance *record, const struct node *archive,
                          const struct member *member, struct provenance_file **file,
                          struct error *error) {
    const struct tree *tree = archive->input->tree;
    struct pool *pool = record->pool;
    const char *name = spell(pool, member->name, error);
    bool changes = member->node && member->fate == MEMBER_CHANGES;
    struct member_code code;
    *file = table_get_text(&record->by_name, name);
    if (!name || (!*file && !changes))
        return name != NULL;
    if (!find_code(pool, member, &code, error))
        return false;
    if (changes) {
        struct provenance_file new = {name, hex_of(pool, &member->new_digest, error),
                                      hex_of(pool, &member->digest, error),
                                      .notes = tree->description};
        if (!new.sha256 || !new.original_sha256 || !put_file(record, new, error))
            return false;
        *file = table_get_text(&record->by_name, name);
    }
    /* One that was replaced since, or is now restored, has nothing of ours. */
    bool is_ours =
        changes ? !tree->restores : is_same((*file)->sha256, digest_hex(&member->digest).text);
    if (changes || code.names.targets || !code.is_partly_excluded) {
        (*file)->targets = code.names.targets;
        (*file)->ptxas = code.names.ptxas;
    }
    if (!is_ours && !(*file)->targets)
        *file = NULL;
    return true;
}

bool provenance_update(struct provenance *record, const struct node *archive,
                       const char *input_name, struct digest input_digest,
                       provenance_renamer *rename, struct error *error) {
    struct provenance updated = {.pool = record->pool};
    FOR_EACH (member, &archive->members) {
        struct provenance_file *file = NULL;
        if (member->fate != MEMBER_GOES && !update_member(record, archive, member, &file, error))
            return false;
        if (!file)
            continue;
        const char *name = rename ? rename(archive, member->name, error) : member->name;
        struct provenance_file renamed = *file;
        renamed.name = spell(record->pool, name, error);
        if (!renamed.name || !put_file(&updated, renamed, error))
            return false;
    }
    record->files.items = updated.files.items;
    record->files.count = record->files.capacity = updated.files.count;
    record->by_name = updated.by_name;
    struct provenance_input input = {spell(record->pool, input_name, error),
                                     hex_of(record->pool, &input_digest, error)};
    return input.name && input.sha256 && put_input(record, input, error);
}

/* Version 1 named the GPUs that were asked for, and a member by its name in the input. What another
 * tool has done to a patched file is a finding of its own. */
static bool audit_file(struct pool *pool, const struct provenance_file *file,
                       const struct member *member, const char **fault, struct error *error) {
    struct member_code code;
    *fault = NULL;
    if (!member) {
        *fault = file->is_of_version_1 ? NULL : "is missing, but is in " PROVENANCE_NAME;
        return true;
    }
    if (!find_code(pool, member, &code, error))
        return false;
    if (!code.is_edited && !is_same(file->sha256, digest_hex(&member->digest).text))
        *fault = "has another hash in " PROVENANCE_NAME;
    else if (!file->is_of_version_1 && !code.is_partly_excluded &&
             !has_same_code(file, &code.names))
        *fault = "has other GPUs or another ptxas in " PROVENANCE_NAME;
    return true;
}

bool provenance_audit(const struct provenance *record, const struct node *archive,
                      string_list *faults, struct error *error) {
    struct pool *pool = record->pool;
    struct table members = {0};
    FOR_EACH (member, &archive->members) {
        const char *name = spell(pool, member->name, error);
        if (!name || (table_get_text(&record->by_name, name) &&
                      !table_put_text(pool, &members, name, member, error)))
            return false;
    }
    FOR_EACH (file, &record->files) {
        const char *fault;
        if (!audit_file(pool, *file, table_get_text(&members, (*file)->name), &fault, error) ||
            (fault && !recorded_add_fault(pool, faults, (*file)->name, fault, error)))
            return false;
    }
    return true;
}

bool provenance_add_damage(struct pool *pool, string_list *faults, struct error *error) {
    if (error->status != FATBIN_ERROR_DAMAGED)
        return false;
    const char *fault = pool_copy(pool, bytes_of_text(error->cause), error);
    return fault && VECTOR_PUSH(pool, error, faults, fault);
}

const char *provenance_targets(struct node *node, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct gains gains = {0};
    arch_list targets = {0};
    node_list binaries = {0};
    bool listed = node_list_binaries(node, &binaries, error);
    FOR_EACH (binary, &binaries)
        listed = listed && node->input->tree->handler->list_gains(*binary, &gains, error);
    FOR_EACH (target, &node->input->tree->targets)
        listed = listed && VECTOR_PUSH(pool, error, &targets, *target);
    FOR_EACH (gpu, &gains.inherited_gpus) {
        bool is_new = true;
        FOR_EACH (known, &targets)
            is_new &= known->number != gpu->number;
        listed = listed && (!is_new || VECTOR_PUSH(pool, error, &targets, *gpu));
    }
    return listed ? targets_text(pool, &targets, error) : NULL;
}
