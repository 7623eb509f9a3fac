#include "formats/wheel/wheel.h"

#include "archive/zip_writer.h"
#include "base/path.h"
#include "base/utf8.h"
#include "formats/formats.h"
#include "formats/records/archive_records.h"
#include "formats/records/python_record.h"

/* Under .dist-info, as PEP 770 has it. */
#define PROVENANCE "sboms/" PROVENANCE_NAME

static bool is_in_dist_info(struct bytes name, const char *ending) {
    size_t slash = bytes_find(name, 0, bytes_of_text("/"));
    size_t length = strlen(".dist-info");
    return slash >= length && slash < name.size && text_is(bytes_from(name, slash + 1), ending) &&
           bytes_start_with(bytes_from(name, slash - length), bytes_of_text(".dist-info"));
}

static bool is_wheel_file(struct bytes name) {
    return is_in_dist_info(name, "WHEEL");
}

/* Not so a zip of installed packages, or of one with further files. */
static bool is_one_whole_package(struct pool *pool, struct bytes content) {
    struct error ignored;
    struct zip zip;
    struct bytes record = {0};
    size_t files = 0;
    size_t packages = 0;
    if (!zip_open(pool, content, &(struct budget){0}, &zip, &ignored))
        return true;
    FOR_EACH (member, &zip.members) {
        struct bytes name = bytes_of_text(member->name);
        files += !text_ends_with(member->name, "/") && !text_contains(name, ".dist-info/RECORD");
        packages += (size_t)is_wheel_file(name) + is_in_dist_info(name, "INSTALLER");
        if (packages <= 1 && !record.data && is_in_dist_info(name, "RECORD"))
            zip_read(pool, member, &record, &ignored);
    }
    size_t rows = 0;
    for (struct bytes line; record.data && text_take_word(&record, "\r\n", &line);)
        rows += !text_contains(line, ".dist-info/RECORD");
    return packages == 1 && rows >= files;
}

/* One that is cut short has only its name to show. */
static bool probe(const struct tree *tree, const char *location, struct bytes content) {
    (void)tree;
    if (text_ends_with(location, ".whl"))
        return zip_has(content, is_wheel_file) || !zip_has(content, NULL);
    struct pool pool = {0};
    bool is_wheel = zip_has(content, is_wheel_file) && is_one_whole_package(&pool, content);
    pool_free(&pool);
    return is_wheel;
}

/* What follows the wheel's own .dist-info/; "" for any other member. */
static const char *inner_name(const struct wheel *wheel, const char *name) {
    struct bytes rest = bytes_of_text(name);
    return text_take(&rest, wheel->stem) && text_take(&rest, ".dist-info/")
               ? (const char *)rest.data
               : "";
}

static const struct zip_member *find_inner(const struct wheel *wheel, const char *name) {
    FOR_EACH (member, &wheel->zip.members) {
        if (strcmp(inner_name(wheel, member->name), name) == 0)
            return member;
    }
    return NULL;
}

static bool read_inner(struct pool *pool, const struct wheel *wheel, const char *name,
                       struct bytes *text, struct error *error) {
    const struct zip_member *member = find_inner(wheel, name);
    return member ? zip_read(pool, member, text, error)
                  : FAIL_DAMAGED(error, "the member %s.dist-info/%s is missing", wheel->stem, name);
}

static bool is_signature(const char *inner) {
    return strcmp(inner, "RECORD.jws") == 0 || strcmp(inner, "RECORD.p7s") == 0;
}

/* Version 1 had a record for each run, numbered from the second on. */
static bool is_provenance(const char *inner) {
    return strcmp(inner, PROVENANCE) == 0 ||
           name_matches(inner, "sboms/fatpatch-[0-9]*" PROVENANCE_ENDING);
}

static bool is_metadata(const struct node *node, const char *name) {
    const struct tree *tree = node->input->tree;
    const char *inner = inner_name(node->state, name);
    if (archive_records_include(node, name))
        return true;
    if (!tree->writes)
        return false;
    if (strcmp(inner, "METADATA") == 0)
        return tree->options.local_version != NULL;
    return is_signature(inner) || is_provenance(inner) || strcmp(inner, "WHEEL") == 0;
}

static bool find_stem(struct pool *pool, struct wheel *wheel, struct error *error) {
    FOR_EACH (member, &wheel->zip.members) {
        struct bytes name = bytes_of_text(member->name);
        if (!utf8_is_valid(member->name))
            return FAIL_DAMAGED(error, "the name of the member %s is not UTF-8", member->name);
        if (!is_wheel_file(name))
            continue;
        if (wheel->stem)
            return FAIL_DAMAGED(error, "it has two .dist-info directories");
        if (!(wheel->stem = pool_copy(
                  pool, bytes_of(name.data, name.size - strlen(".dist-info/WHEEL")), error)))
            return false;
    }
    return wheel->stem || FAIL_DAMAGED(error, "it has no .dist-info directory");
}

static bool read_provenance(struct wheel *wheel, struct error *error) {
    FOR_EACH (member, &wheel->zip.members) {
        struct bytes text;
        if (!is_provenance(inner_name(wheel, member->name)))
            continue;
        if (!zip_read(wheel->provenance.pool, member, &text, error) ||
            !provenance_read(&wheel->provenance, member->name, text, error))
            return false;
    }
    return true;
}

/* A record that cannot be read stops only a run that would have to carry it on. */
static bool describe_provenance(struct node *node, struct error *error) {
    struct wheel *wheel = node->state;
    wheel->provenance.pool = &node->input->pool;
    if (read_provenance(wheel, error)) {
        node->package.made_from = provenance_made_from(&wheel->provenance);
        return true;
    }
    if (node->input->tree->writes || !error_is_the_inputs(error))
        return false;
    struct error *failure = POOL_NEW(&node->input->pool, struct error, 1, error);
    if (failure)
        *failure = *error;
    wheel->provenance_failure = failure;
    return failure != NULL;
}

static bool describe(struct node *node, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state;
    node->package.stem = wheel->stem;
    node->package.record = pool_format(pool, error, "%s.dist-info/METADATA", wheel->stem);
    if (!node->package.record || !read_inner(pool, wheel, "WHEEL", &wheel->wheel_text, error) ||
        !read_inner(pool, wheel, "METADATA", &wheel->metadata_text, error))
        return false;
    return describe_provenance(node, error);
}

bool wheel_read_metadata(struct pool *pool, struct bytes content, struct bytes *metadata,
                         const char **requires_python, struct error *error) {
    struct wheel wheel = {0};
    return zip_open(pool, content, &(struct budget){0}, &wheel.zip, error) &&
           find_stem(pool, &wheel, error) &&
           read_inner(pool, &wheel, "METADATA", metadata, error) &&
           (*requires_python = wheel_field_text(pool, *metadata, "Requires-Python", error)) != NULL;
}

static bool visit(struct node *node, struct error *error) {
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state = POOL_NEW(pool, struct wheel, 1, error);
    struct unpacking unpacking = walk_members(node);
    bool passes_over;
    if (!wheel || !zip_open(pool, node->content->bytes, node->budget, &wheel->zip, error))
        return false;
    if (!zip_check_readable(&wheel->zip, error) || !find_stem(pool, wheel, error))
        return false;
    if (!describe(node, error) || !walk_passes_over(node, &passes_over, error))
        return false;
    if (passes_over)
        return true;
    if (node->input->tree->writes && !wheel_choose_name(node, error))
        return false;
    unpacking.reads_all = !node->excluded;
    return zip_unpack(&wheel->zip, node->content, &unpacking, error) &&
           members_check_names(&node->members, error) && archive_records_find_obstacle(node, error);
}

static bool audit_record(struct node *node, string_list *faults, struct error *error) {
    const struct wheel *wheel = node->state;
    struct recorded_files files = {.pool = &node->input->pool};
    record_row_list rows = {0};
    /* The archive itself may have been let go by now. */
    const struct zip_member *stored = find_inner(wheel, "RECORD");
    const struct blob *record =
        stored ? node->members.items[stored - wheel->zip.members.items].content : NULL;
    if (!record)
        return FAIL_DAMAGED(error, "the member %s.dist-info/RECORD is missing", wheel->stem);
    if (!python_record_parse(files.pool, record->bytes, &rows, error) ||
        !archive_records_list(node, true, &files, error) ||
        !python_record_audit(stored->name, &rows, &files, true, faults, error))
        return false;
    FOR_EACH (member, &node->members) {
        const char *inner = inner_name(wheel, member->name);
        if (member->is_file && !is_signature(inner) &&
            !recorded_at(&files, member->name)->is_listed &&
            !recorded_add_fault(files.pool, faults, member->name, "is not in RECORD", error))
            return false;
    }
    return true;
}

static bool audit(struct node *node, string_list *faults, struct error *error) {
    const struct wheel *wheel = node->state;
    if (!audit_record(node, faults, error))
        return false;
    if (!wheel->provenance_failure)
        return provenance_audit(&wheel->provenance, node, faults, error);
    *error = *wheel->provenance_failure;
    return provenance_add_damage(&node->input->pool, faults, error);
}

/* The new RECORD is made from the content, which would hide that the old one disagreed. */
static bool check_source(struct node *node, struct error *error) {
    string_list faults = {0};
    return audit_record(node, &faults, error) &&
           (!faults.count || FAIL_WITH(error, FATBIN_ERROR_DAMAGED,
                                       "download it again; if it was built that way, unpack it and "
                                       "pack it again with 'python -m wheel'",
                                       "its RECORD is wrong in %zu place%s: %s", faults.count,
                                       faults.count == 1 ? "" : "s, such as", faults.items[0]));
}

struct rewriter {
    struct node *node;
    const struct wheel *wheel;
    struct zip_writer zip;
    struct buffer record;
};

static const char *new_name_of(const struct node *node, const char *name, struct error *error) {
    const struct wheel *wheel = node->state;
    struct bytes rest = bytes_of_text(name);
    if (!text_take(&rest, wheel->stem) || (!bytes_start_with(rest, bytes_of_text(".dist-info/")) &&
                                           !bytes_start_with(rest, bytes_of_text(".data/"))))
        return name;
    return pool_format(&node->input->pool, error, "%s%s", wheel->new_stem, (const char *)rest.data);
}

/* A NULL digest is for RECORD, which has its own row by then. */
static bool add_content(struct rewriter *rewriter, struct zip_member model, struct bytes content,
                        const struct digest *digest, struct error *error) {
    int64_t date = rewriter->node->input->tree->source_date;
    if (digest)
        python_record_append(&rewriter->record, model.name, digest, content.size, "\n");
    model.method = ZIP_DEFLATED;
    model.modified = date < 0 ? model.modified : zip_time(date);
    return !rewriter->record.failed && zip_add(&rewriter->zip, model, content, error);
}

static bool add_member(struct rewriter *rewriter, struct zip_member stored, struct member *member,
                       struct error *error) {
    const struct wheel *wheel = rewriter->wheel;
    const char *inner = inner_name(wheel, member->name);
    if (is_signature(inner))
        return node_add_note(rewriter->node,
                             "the signature of its RECORD no longer holds, and was dropped", error);
    if (member->fate == MEMBER_GOES || strcmp(inner, "RECORD") == 0 || is_provenance(inner))
        return true;
    const struct bytes *text = strcmp(inner, "WHEEL") == 0      ? &wheel->wheel_text
                               : strcmp(inner, "METADATA") == 0 ? &wheel->metadata_text
                                                                : NULL;
    if (text && !digest_is(digest_of(*text), digest_bytes(&member->digest)))
        member_change(member, *text, digest_of(*text));
    if (!(stored.name = new_name_of(rewriter->node, stored.name, error)))
        return false;
    if (member->fate == MEMBER_CHANGES)
        return add_content(rewriter, stored, member->new_content, &member->new_digest, error);
    if (member->is_file)
        python_record_append(&rewriter->record, stored.name, &member->digest, member->size, "\n");
    return zip_copy(&rewriter->zip, stored, error);
}

static bool add_provenance(struct rewriter *rewriter, struct error *error) {
    struct node *node = rewriter->node;
    struct pool *pool = &node->input->pool;
    struct wheel *wheel = node->state;
    struct provenance *record = &wheel->provenance;
    const char *input = wheel_file_name(pool, &wheel->name, error);
    if (!input || !provenance_update(record, node, input, digest_of(node->content->bytes),
                                     new_name_of, error))
        return false;
    if (!record->files.count)
        return true;
    record->type = "library";
    record->name = wheel->new_name.distribution;
    record->version = wheel->new_name.version;
    struct zip_member model = *find_inner(wheel, "WHEEL");
    struct bytes text;
    model.name = pool_format(pool, error, "%s.dist-info/" PROVENANCE, wheel->new_stem);
    if (!model.name || !provenance_write(record, node->input->tree->source_date, &text, error))
        return false;
    struct digest digest = digest_of(text);
    return add_content(rewriter, model, text, &digest, error);
}

static bool add_record(struct rewriter *rewriter, struct error *error) {
    struct zip_member model = *find_inner(rewriter->wheel, "RECORD");
    if (!(model.name = new_name_of(rewriter->node, model.name, error)))
        return false;
    python_record_append(&rewriter->record, model.name, NULL, 0, "\n");
    return add_content(rewriter, model, buffer_bytes(&rewriter->record), NULL, error);
}

static bool rebuild(struct node *node, struct draft *draft, struct error *error) {
    const struct tree *tree = node->input->tree;
    struct pool *pool = &node->input->pool;
    const struct wheel *wheel = node->state;
    struct rewriter rewriter = {node,
                                wheel,
                                {pool, draft, tree->options.jobs, .monitor = tree->monitor},
                                {.pool = pool, .error = error}};
    bool written = archive_records_update(node, &(struct recorded_files){.pool = pool}, error);
    for (size_t i = 0; written && i < node->members.count; i++)
        written =
            add_member(&rewriter, wheel->zip.members.items[i], &node->members.items[i], error);
    return written && add_provenance(&rewriter, error) && add_record(&rewriter, error) &&
           zip_finish(&rewriter.zip, error);
}

static bool read_member(const struct node *node, struct pool *pool, const char *name,
                        struct bytes *text) {
    const struct zip_member *member = zip_find(&((const struct wheel *)node->state)->zip, name);
    struct error ignored;
    return member && zip_read(pool, member, text, &ignored);
}

static const char *choose_output(struct node *node, const char *directory, struct error *error) {
    struct pool *pool = &node->input->pool;
    const char *name = wheel_file_name(pool, &((const struct wheel *)node->state)->new_name, error);
    return name ? path_join(pool, directory, name, error) : NULL;
}

/* A build tag does not make an installer replace the same version, so the commands force it. */
static bool advise(struct node *node, struct error *error) {
    const char *path = path_absolute(&node->input->pool, node->output, error);
    const char *const pip[] = {"pip", "install", "--force-reinstall", "--no-deps", path, NULL};
    const char *const uv[] = {"uv", "pip", "install", "--reinstall", "--no-deps", path, NULL};
    return path && input_add_step(node->input, "install it over the original", pip, error) &&
           input_add_step(node->input, "the same with uv", uv, error) &&
           input_add_step(node->input, "or in a project of uv's, where 'uv run' would undo those",
                          (const char *const[]){"uv", "add", path, NULL}, error);
}

const struct format wheel_format = {
    .name = "wheel",
    .bids = zip_starts,
    .probe = probe,
    .visit = visit,
    .is_metadata = is_metadata,
    .check_source = check_source,
    .rebuild = rebuild,
    .audit = audit,
    .read = read_member,
    .choose_output = choose_output,
    .advise = advise,
};
