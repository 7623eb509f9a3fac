#include "formats/image/file_system.h"

#include "formats/image/stores.h"
#include "formats/records/archive_records.h"
#include "formats/records/conda_record.h"
#include "formats/records/provenance.h"
#include "formats/records/python_record.h"

int file_system_compare(const char *a, const char *b) {
    int order = COMPARE(image_store_length(b) > 0, image_store_length(a) > 0);
    return order ? order : strcmp(a, b);
}

bool file_system_is_metadata(const struct node *node, const char *name) {
    const struct tree *tree = node->input->tree;
    return (tree->writes || tree->audits) &&
           (python_record_has_name(name) || conda_record_has_name(name));
}

struct bytes file_system_provenance(const struct node *node) {
    const struct member *member = archive_find_member(node, PROVENANCE_NAME);
    if (member && member->fate == MEMBER_CHANGES)
        return member->new_content;
    bool is_there = member && member->content && member->fate != MEMBER_GOES;
    return is_there ? member->content->bytes : bytes_of_text("");
}

static bool read_provenance(const struct node *node, struct provenance *record,
                            struct error *error) {
    *record = (struct provenance){.pool = &node->input->pool};
    return !archive_find_member(node, PROVENANCE_NAME) ||
           provenance_read(record, "/" PROVENANCE_NAME, file_system_provenance(node), error);
}

bool file_system_check_source(struct node *node, struct error *error) {
    struct provenance record;
    if (read_provenance(node, &record, error))
        return true;
    return error->status == FATBIN_ERROR_DAMAGED &&
           FAIL_ADVISING(error, "remove that file from the image");
}

bool file_system_audit(struct node *node, string_list *faults, struct error *error) {
    struct provenance record;
    if (!archive_records_audit(node, faults, error))
        return false;
    return read_provenance(node, &record, error)
               ? provenance_audit(&record, node, faults, error)
               : provenance_add_damage(record.pool, faults, error);
}

/* A run that only fills a store lists no file, but still names its input. */
static bool update_provenance(struct node *node, struct image_origin origin, struct error *error) {
    const struct tree *tree = node->input->tree;
    struct provenance record;
    struct bytes text;
    if (!read_provenance(node, &record, error))
        return false;
    size_t input_count = record.inputs.count;
    if (!provenance_update(&record, node, origin.name, origin.digest, NULL, error))
        return false;
    if (origin.is_recorded && input_count)
        record.inputs.count = input_count;
    struct member *member = archive_find_member(node, PROVENANCE_NAME);
    if (tree->restores && !record.files.count) {
        if (member)
            member->fate = MEMBER_GOES;
        return true;
    }
    record.type = "container";
    record.name = provenance_made_from(&record);
    if (!provenance_write(&record, tree->source_date, &text, error))
        return false;
    struct member added = {PROVENANCE_NAME, PROVENANCE_NAME, .is_file = true, .is_added = true};
    member_change(member ? member : &added, text, digest_of(text));
    return member || VECTOR_PUSH(record.pool, error, &node->members, added);
}

bool file_system_update_records(struct node *node, struct image_origin origin,
                                struct error *error) {
    struct recorded_files changed = {.pool = &node->input->pool};
    return archive_records_update(node, &changed, error) && update_provenance(node, origin, error);
}
