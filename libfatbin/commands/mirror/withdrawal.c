#include "commands/mirror/withdrawal.h"

#include "report/finding.h"

static bool list_name(struct mirror_directory *output, string_list *list,
                      const struct mirrored *package, const char *name, struct error *error) {
    struct pool *pool = &output->state.pool;
    const char *text = pool_format(pool, error, "%s/%s", package->folder->name, name);
    return text && VECTOR_PUSH(pool, error, list, text);
}

/* A file system that is not mounted looks like an empty directory. */
bool withdrawal_check_source(const struct mirror_directory *output, const char *source,
                             struct error *error) {
    if (!(output->tree->options.flags & (FATBIN_WITHDRAW | FATBIN_DELETE)))
        return true;
    FOR_EACH (folder, &output->state.folders) {
        FOR_EACH (package, &(*folder)->packages) {
            if ((*package)->is_in_source)
                return true;
        }
    }
    return FAIL_WITH(error, FATBIN_ERROR_USAGE, "check the path, and that it is mounted",
                     "%s holds no package, so all of the mirror's would leave", source);
}

static bool mark_deleted(struct mirror_directory *output, const struct mirrored *package,
                         struct revision *file, struct withdrawals *done, struct error *error) {
    if (file->is_deleted)
        return true;
    file->is_deleted = true;
    file->is_present = file->has_metadata = false;
    output->state.is_changed = true;
    return list_name(output, &done->deleted, package, file->name, error);
}

bool withdrawal_take_gone(struct mirror_directory *output, struct mirrored *package,
                          struct withdrawals *done, struct error *error) {
    bool deletes = tree_has_flag(output->tree, FATBIN_DELETE);
    bool was_offered = package->listing == LISTING_OFFERED && newest_revision(package);
    if (!deletes && !tree_has_flag(output->tree, FATBIN_WITHDRAW))
        return !was_offered || list_name(output, &done->gone, package, package->name, error);
    state_set_listing(&output->state, package, LISTING_WITHDRAWN);
    if (!deletes)
        return !was_offered || list_name(output, &done->withdrawn, package, package->name, error);
    package->results = NO_VALUE;
    FOR_EACH (file, &package->revisions) {
        if (!mark_deleted(output, package, file, done, error))
            return false;
    }
    return true;
}

/* A revision that was deleted stays so, and its code is made again under the next name. */
bool withdrawal_undo(struct mirror_directory *output, struct mirrored *package,
                     struct error *error) {
    struct revision *original = package->revisions.items;
    state_set_listing(&output->state, package, LISTING_OFFERED);
    if (!original->is_deleted)
        return true;
    original->is_deleted = false;
    return mirror_survey(output, package, error);
}

static bool trim(struct mirror_directory *output, struct mirrored *package,
                 struct withdrawals *done, struct error *error) {
    uint64_t kept = package->would_gain;
    for (size_t i = package->revisions.count; i-- > 1;) {
        struct revision *file = &package->revisions.items[i];
        if (file->is_present && ++kept > output->tree->options.kept_revisions &&
            !mark_deleted(output, package, file, done, error))
            return false;
    }
    return true;
}

bool withdrawal_trim(struct mirror_directory *output, struct withdrawals *done,
                     struct error *error) {
    if (!output->tree->options.kept_revisions)
        return true;
    FOR_EACH (folder, &output->state.folders) {
        FOR_EACH (package, &(*folder)->packages) {
            if (!(*package)->is_excluded && !trim(output, *package, done, error))
                return false;
        }
    }
    return true;
}

static bool remove_file(struct mirror_directory *output, const struct folder *folder,
                        const char *name, struct error *error) {
    struct pool pool = {0};
    const char *path = mirror_path(&pool, output, folder, name, error);
    bool removed = path && mirror_remove(output, path, error);
    if (removed && !folder->is_conda) {
        path = pool_format(&pool, error, "%s" METADATA_ENDING, path);
        removed = path && mirror_remove(output, path, error);
    }
    pool_free(&pool);
    return removed;
}

bool withdrawal_remove_files(struct mirror_directory *output, struct error *error) {
    FOR_EACH (folder, &output->state.folders) {
        for (size_t i = 0; (*folder)->is_indexed && i < (*folder)->packages.count; i++) {
            FOR_EACH (file, &(*folder)->packages.items[i]->revisions) {
                if (file->is_deleted && !remove_file(output, *folder, file->name, error))
                    return false;
            }
        }
    }
    return true;
}

static bool report_list(struct input *input, string_list *names, const char *name,
                        const char *summary, const char *remedy, struct error *error) {
    struct finding finding = finding_start(session_of(&input->root), name, false, error);
    finding.report.summary = summary;
    finding.report.remedy = remedy;
    VECTOR_SORT(names, compare_strings);
    FOR_EACH (each, names)
        finding_add_evidence(&finding, "%s", *each);
    return finding_finish_if_evident(&finding, input);
}

bool withdrawal_report(struct withdrawals *done, struct input *input, struct error *error) {
    bool is_real = session_writes_for_real(session_of(&input->root));
    return report_list(input, &done->gone, "gone-from-source",
                       "The source no longer has these, and the mirror still offers them.",
                       "If they are to leave, give --withdraw, which keeps their files for lock "
                       "files, or --delete.",
                       error) &&
           report_list(input, &done->withdrawn, "withdrawn",
                       is_real ? "These were withdrawn. Their files stay, for lock files."
                               : "These would be withdrawn.",
                       NULL, error) &&
           report_list(input, &done->deleted, "deleted",
                       is_real
                           ? "These were deleted. A lock file that names one must be made again."
                           : "These would be deleted.",
                       NULL, error);
}
