#include "formats/records/archive_records.h"

#include "base/limits.h"
#include "base/path.h"
#include "formats/records/checksums.h"
#include "formats/records/conda_record.h"
#include "formats/records/python_record.h"

/* Of a JAR, a NuGet package or a Windows app. */
static bool signs_all(const char *name) {
    static const char *const globs[] = {"META-INF/*.SF", "META-INF/*.RSA", "META-INF/*.DSA",
                                        "META-INF/*.EC", ".signature.p7s", "AppxSignature.p7x"};
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if (name_matches(name, globs[i]))
            return true;
    }
    return false;
}

static bool signs_checksums(const char *name) {
    char listing[256];
    size_t length = strlen(name = path_name(name));
    if (length >= sizeof listing || !(text_ends_with(name, ".asc") ||
                                      text_ends_with(name, ".sig") || text_ends_with(name, ".gpg")))
        return false;
    memcpy(listing, name, length - 4);
    listing[length - 4] = 0;
    return checksums_have_name(listing);
}

/* The list of checksums that the member signs, or NULL. */
static const struct member *signed_list(const struct node *node, const struct member *signature) {
    size_t length = strlen(signature->name) - strlen(".asc");
    FOR_EACH (member, &node->members) {
        if (member->content && strncmp(member->name, signature->name, length) == 0 &&
            !member->name[length])
            return member;
    }
    return NULL;
}

static bool vouches_for_code(const struct node *node, const struct member *member) {
    if (signs_all(member->name))
        return !format_is_package(node->format);
    const struct member *list = signs_checksums(member->name) ? signed_list(node, member) : NULL;
    FOR_EACH (child, &node->children) {
        if (list && text_contains(list->content->bytes, path_name((*child)->location)))
            return true;
    }
    return false;
}

bool archive_records_include(const struct node *node, const char *name) {
    const struct tree *tree = node->input->tree;
    if (checksums_have_name(name) || signs_all(name) || signs_checksums(name))
        return true;
    return (tree->writes || tree->audits) &&
           (python_record_has_name(name) || conda_record_has_name(name));
}

/* A channel's index has sizes, and compressed copies of itself. */
static bool find_indexed(struct node *node, struct error *error) {
    struct pool pool = {0};
    struct table indexed = {0};
    bool is_listed = true;
    FOR_EACH (member, &node->members) {
        const char *name = path_name(member->name);
        if (is_listed && text_starts_with(name, "repodata.json"))
            is_listed =
                table_put(&pool, &indexed, bytes_of(member->name, (size_t)(name - member->name)),
                          member, error);
    }
    FOR_EACH (child, &node->children) {
        const char *name = (*child)->location;
        if ((*child)->format &&
            table_get(&indexed, bytes_of(name, (size_t)(path_name(name) - name))))
            (*child)->obstacle =
                (struct obstacle){true, FATBIN_REASON_INDEXED, "a conda channel's repodata.json"};
    }
    pool_free(&pool);
    return is_listed;
}

bool archive_records_find_obstacle(struct node *node, struct error *error) {
    bool drops = tree_has_flag(node->input->tree, FATBIN_DROP_SIGNATURE);
    FOR_EACH (member, &node->members) {
        if (node->children.count && !drops && !node->obstacle.present && member->is_file &&
            vouches_for_code(node, member))
            node->obstacle = (struct obstacle){true, FATBIN_REASON_SIGNED_ARCHIVE, member->name};
    }
    return find_indexed(node, error);
}

static struct recorded_file as_it_will_be(const struct member *member) {
    return (struct recorded_file){member->new_digest, member->new_content.size, .unread = NULL};
}

/* A link is recorded with its target's hash and size, and its target may be a link. */
static bool list_changed(const struct node *node, struct recorded_files *changed,
                         struct error *error) {
    FOR_EACH (member, &node->members) {
        if (member->fate == MEMBER_CHANGES &&
            !recorded_add(changed, member->name, as_it_will_be(member), error))
            return false;
    }
    for (size_t round = 0, before = 0; round < LIMIT_LINKS && changed->by_path.count > before;
         round++) {
        before = changed->by_path.count;
        FOR_EACH (link, &node->members) {
            const struct recorded_file *target = recorded_at(changed, link->target);
            if (target && !recorded_at(changed, link->name) &&
                !recorded_add(changed, link->name, *target, error))
                return false;
        }
    }
    return true;
}

enum record_kind {
    RECORD_PYTHON,
    RECORD_CONDA, /* After those, since it lists them. */
    RECORD_CHECKSUMS,
    RECORD_KIND_COUNT,
};

static bool update_text(struct node *node, enum record_kind kind, const char *name,
                        struct recorded_files *changed, struct checksums *checksums,
                        struct bytes *text, struct error *error) {
    struct pool *pool = &node->input->pool;
    bool lists_any = false;
    if (kind == RECORD_PYTHON)
        return !python_record_has_name(name) ||
               python_record_update(pool, name, text, changed, &lists_any, error);
    if (kind == RECORD_CHECKSUMS)
        return !checksums_have_name(name) || checksums_update(checksums, name, text, error);
    /* One that cannot be parsed is no use to its installer either. */
    return !conda_record_has_name(name) ||
           conda_record_update_text(pool, name, text, changed, error) ||
           (error->status == FATBIN_ERROR_DAMAGED &&
            node_add_note(node, error_message(error).text, error));
}

/* A package lists its files, so there it stays. */
static bool drop_signature(struct node *node, struct member *signature, struct error *error) {
    const struct member *list =
        signs_checksums(signature->name) ? signed_list(node, signature) : NULL;
    bool stays = format_is_package(node->format);
    if (list ? list->fate != MEMBER_CHANGES : stays || !signs_all(signature->name))
        return true;
    signature->fate = stays ? MEMBER_STAYS : MEMBER_GOES;
    return node_add_note(node,
                         pool_format(&node->input->pool, error,
                                     "the signature %s no longer holds%s", signature->name,
                                     stays ? "" : ", and was dropped"),
                         error);
}

bool archive_records_update(struct node *node, struct recorded_files *changed,
                            struct error *error) {
    struct checksums checksums = {changed->pool, .members = &node->members};
    if (!list_changed(node, changed, error))
        return false;
    for (enum record_kind kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        FOR_EACH (member, &node->members) {
            if (!member->content || member->node || member->fate != MEMBER_STAYS)
                continue;
            struct bytes text = member->content->bytes;
            if (!update_text(node, kind, member->name, changed, &checksums, &text, error))
                return false;
            if (bytes_equal(text, member->content->bytes))
                continue;
            member_change(member, text, digest_of(text));
            if (!recorded_add(changed, member->name, as_it_will_be(member), error))
                return false;
        }
    }
    FOR_EACH (member, &node->members) {
        if (member->content && !member->node && !drop_signature(node, member, error))
            return false;
    }
    return true;
}

bool archive_records_list(const struct node *node, bool all, struct recorded_files *files,
                          struct error *error) {
    FOR_EACH (member, &node->members) {
        if (member->is_file && (all || member->node) &&
            !recorded_add(files, member->name,
                          (struct recorded_file){member->digest, member->size, .unread = NULL},
                          error))
            return false;
    }
    return true;
}

bool record_audit(const char *path, const char *shown, struct bytes text,
                  const struct recorded_files *files, string_list *faults, struct error *error) {
    struct pool pool = {0};
    record_row_list rows = {0};
    struct conda_record record = {.path = path};
    bool audited = python_record_has_name(path)
                       ? python_record_parse(&pool, text, &rows, error) &&
                             python_record_audit(path, &rows, files, false, faults, error)
                       : (record.document = json_parse_object(text, path, error)) &&
                             conda_record_audit(record, files, false, faults, error);
    json_decref(record.document);
    pool_free(&pool);
    return audited || (error->status == FATBIN_ERROR_DAMAGED &&
                       recorded_add_fault(files->pool, faults, shown, "cannot be parsed", error));
}

bool archive_records_audit(struct node *node, string_list *faults, struct error *error) {
    struct recorded_files files = {.pool = &node->input->pool};
    if (!archive_records_list(node, false, &files, error))
        return false;
    for (int is_conda = 1; is_conda >= 0; is_conda--) {
        FOR_EACH (member, &node->members) {
            if (member->content &&
                (is_conda ? conda_record_has_name : python_record_has_name)(member->name) &&
                !record_audit(member->name, member->name, member->content->bytes, &files, faults,
                              error))
                return false;
        }
    }
    return true;
}

struct member *archive_find_member(const struct node *node, const char *name) {
    for (size_t i = node->members.count; i--;) {
        if (strcmp(node->members.items[i].name, name) == 0)
            return &node->members.items[i];
    }
    return NULL;
}
