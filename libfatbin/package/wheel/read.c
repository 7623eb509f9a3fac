#include "base/monitor.h"
#include "base/parallel.h"
#include "package/archive/package.h"
#include "package/audit.h"
#include "package/wheel/wheel.h"

struct zip_member *wheel_find(const struct wheel *wheel, const char *name) {
    FOR_EACH (member, &wheel->zip.members) {
        struct bytes rest = bytes_of_text(member->name);
        if (text_take(&rest, wheel->stem) && text_take(&rest, ".dist-info/") && text_is(rest, name))
            return member;
    }
    return NULL;
}

static bool find_stem(struct pool *pool, struct wheel *wheel, struct error *error) {
    static const char ending[] = ".dist-info/WHEEL";
    FOR_EACH (member, &wheel->zip.members) {
        if (!text_ends_with(member->name, ending) ||
            strchr(member->name, '/') != strrchr(member->name, '/'))
            continue;
        if (wheel->stem)
            return FAIL_DAMAGED(error, "it has two .dist-info directories");
        wheel->stem =
            pool_copy(pool, bytes_of(member->name, strlen(member->name) - strlen(ending)), error);
        if (!wheel->stem)
            return false;
    }
    return wheel->stem || FAIL_DAMAGED(error, "it has no .dist-info directory");
}

static bool read_metadata(struct pool *pool, const struct wheel *wheel, const char *name,
                          struct bytes *text, struct error *error) {
    const struct zip_member *member = wheel_find(wheel, name);
    return member ? zip_read(pool, member, text, error)
                  : FAIL_DAMAGED(error, "the member %s.dist-info/%s is missing", wheel->stem, name);
}

static bool check_names_are_utf8(const struct zip *zip, struct error *error) {
    FOR_EACH (member, &zip->members) {
        json_t *text = json_string(member->name);
        json_decref(text);
        if (!text)
            return FAIL_DAMAGED(error, "the name of the member %s is not UTF-8", member->name);
    }
    return true;
}

static bool scan_member(void *context, size_t index, struct error *error) {
    struct wheel *wheel = context;
    struct wheel_member *member = &wheel->members[index];
    return zip_extract(&wheel->zip.members.items[index], &(struct member_sink){.spools = true},
                       &member->digest, &member->binary, error);
}

static bool is_outside_record(const struct wheel *wheel, const struct zip_member *member) {
    return text_ends_with(member->name, "/") || (strstr(member->name, ".dist-info/RECORD.") &&
                                                 (member == wheel_find(wheel, "RECORD.jws") ||
                                                  member == wheel_find(wheel, "RECORD.p7s")));
}

static void compare_with_record(struct audit *audit, const record_row_list *rows, bool *listed) {
    FOR_EACH (row, rows) {
        const struct changed_file *file = audit_find(audit, row->path);
        if (file)
            listed[file - audit->files.items] = true;
        if (row->path[0] && !text_ends_with(row->path, "/"))
            audit_python_row(audit, row, file);
    }
    for (size_t i = 0; i < audit->files.count; i++) {
        if (!listed[i])
            audit_fault(audit, audit->files.items[i].path, "is not in RECORD");
    }
}

static bool audit_wheel(struct input *input, string_list *faults, struct error *error) {
    const struct wheel *wheel = input->state;
    struct audit audit = {&input->pool, error, faults, .failed = false};
    for (size_t i = 0; i < wheel->zip.members.count; i++) {
        const struct zip_member *member = &wheel->zip.members.items[i];
        if (!is_outside_record(wheel, member))
            audit_add_file(&audit, (struct changed_file){member->name, wheel->members[i].digest,
                                                         member->size});
    }
    audit_sort(&audit);
    struct pool pool = {0};
    struct bytes text;
    record_row_list rows = {0};
    bool *listed = POOL_NEW(&pool, bool, audit.files.count, error);
    bool is_read = listed && read_metadata(&pool, wheel, "RECORD", &text, error) &&
                   python_record_parse(&pool, text, &rows, error);
    if (is_read)
        compare_with_record(&audit, &rows, listed);
    pool_free(&pool);
    return is_read && !audit.failed;
}

/* The new RECORD is made from the content, which would hide that the old one disagreed. */
static bool note_stale_record(struct input *input, struct error *error) {
    string_list faults = {0};
    return audit_wheel(input, &faults, error) &&
           (!faults.count ||
            input_add_note(input,
                           pool_format(&input->pool, error,
                                       "the original's RECORD is wrong in %zu place%s: %s",
                                       faults.count, faults.count == 1 ? "" : "s, such as",
                                       faults.items[0]),
                           error));
}

static bool name_original_wheel(struct input *input, const char **name, struct error *error) {
    const struct zip_member *member = wheel_find(input->state, WHEEL_SBOM_STEM ".cdx.json");
    struct bytes text;
    *name = NULL;
    return !member || (zip_read(&input->pool, member, &text, error) &&
                       wheel_original_in_sbom(&input->pool, text, name, error));
}

static bool add_units(struct input *input, struct wheel *wheel, struct run *run,
                      struct error *error) {
    size_t count = wheel->zip.members.count;
    wheel->members = POOL_NEW(&input->pool, struct wheel_member, count, error);
    if (!wheel->members || !parallel_for(count, run->options.jobs, scan_member, wheel, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct wheel_member *member = &wheel->members[i];
        if (member->binary.bytes.size &&
            (!monitor_continue(run->monitor, error) ||
             !package_add_unit(input, wheel->zip.members.items[i].name, &member->digest,
                               &member->binary, run, error)))
            return false;
    }
    return !run_writes_packages(run) || note_stale_record(input, error);
}

static bool has_own_sbom(const struct zip *zip) {
    FOR_EACH (member, &zip->members) {
        const char *slash = strchr(member->name, '/');
        if (slash && strcmp(slash + 1, WHEEL_SBOM_STEM ".cdx.json") == 0)
            return true;
    }
    return false;
}

static bool is_own_wheel(struct bytes package) {
    struct pool pool = {0};
    struct error ignored;
    struct zip zip;
    bool own = zip_open(&pool, package, &zip, &ignored) && has_own_sbom(&zip);
    pool_free(&pool);
    return own;
}

static bool open_wheel(struct input *input, struct run *run, struct error *error) {
    struct pool *pool = &input->pool;
    struct wheel *wheel = input->state = POOL_NEW(pool, struct wheel, 1, error);
    if (!wheel || !zip_open(pool, input->content.bytes, &wheel->zip, error) ||
        !zip_check(pool, &wheel->zip, error) || !check_names_are_utf8(&wheel->zip, error) ||
        !find_stem(pool, wheel, error))
        return false;
    if (run_writes_packages(run) && input->was_found && has_own_sbom(&wheel->zip))
        return package_pass_over_own(input, error);
    if (!read_metadata(pool, wheel, "WHEEL", &wheel->wheel_text, error) ||
        !read_metadata(pool, wheel, "METADATA", &wheel->metadata_text, error))
        return false;
    if (!run_writes_packages(run))
        return add_units(input, wheel, run, error);
    if (!wheel_choose_name(input, run, error))
        return false;
    const char *directory = package_directory(input, error);
    const char *name = directory ? wheel_file_name(pool, &wheel->new_name, error) : NULL;
    return name && package_choose_output(input, directory, name, run, error) &&
           (input->action == FATBIN_SKIPPED || add_units(input, wheel, run, error));
}

static void close_wheel(struct input *input) {
    struct wheel *wheel = input->state;
    for (size_t i = 0; wheel->members && i < wheel->zip.members.count; i++)
        file_unmap(&wheel->members[i].binary);
}

const struct input_kind wheel_kind = {
    .name = "wheel",
    .open = open_wheel,
    .check_output = package_check_output,
    .write = wheel_write,
    .write_unchanged = output_copy_if_asked,
    .audit = audit_wheel,
    .name_original = name_original_wheel,
    .is_own = is_own_wheel,
    .close = close_wheel,
};
