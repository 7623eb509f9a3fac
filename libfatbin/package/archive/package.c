#include "package/archive/package.h"

#include "base/limits.h"
#include "base/path.h"
#include "base/system.h"

const char *package_directory(struct input *input, struct error *error) {
    return input->output_dir ? input->output_dir : path_parent(&input->pool, input->path, error);
}

/* Only what an earlier run wrote there may be replaced: a patched package, or a copy of this one
 * in another directory. */
static bool check_replaceable(struct input *input, const char *path, struct error *error) {
    struct file_info info = file_info(path);
    if (info.kind != FILE_REGULAR)
        return true;
    const char *home = path_parent(&input->pool, input->path, error);
    const char *place = home ? path_parent(&input->pool, path, error) : NULL;
    struct mapping existing;
    if (!place || !file_map(path, &existing, error))
        return false;
    bool replaceable =
        !file_is_same(info, input->info) && (input->kind->is_own(existing.bytes) ||
                                             (!file_is_same(file_info(home), file_info(place)) &&
                                              bytes_equal(existing.bytes, input->content.bytes)));
    file_unmap(&existing);
    return replaceable ||
           FAIL(error, FATBIN_ERROR_USAGE,
                "its output would replace the original package %s; move that, or choose another -o "
                "or --build-tag",
                path);
}

bool package_choose_output(struct input *input, const char *directory, const char *name,
                           struct run *run, struct error *error) {
    const char *path = path_join(&input->pool, directory, name, error);
    if (!path || !check_replaceable(input, path, error))
        return false;
    if (!input->output_dir || !run_has_flag(run, FATBIN_COPY_UNCHANGED))
        return output_choose(input, path, NULL, run, error);
    const char *unchanged =
        path_join(&input->pool, input->output_dir, path_name(input->path), error);
    if (unchanged && file_is_same(file_info(unchanged), input->info))
        return output_choose(input, path, NULL, run, error);
    return unchanged &&
           (strcmp(unchanged, path) == 0 || check_replaceable(input, unchanged, error)) &&
           output_choose(input, path, unchanged, run, error);
}

bool package_pass_over_own(struct input *input, struct error *error) {
    input->action = FATBIN_EXCLUDED;
    return input_add_note(input, "fatpatch made it, so it is passed over unless you name it",
                          error);
}

bool package_add_unit(struct input *input, const char *member, const struct digest *digest,
                      struct mapping *content, struct run *run, struct error *error) {
    struct unit unit = {.is_member = true,
                        .digest = *digest,
                        .excluded = run_excludes(run, member) || input->excluded};
    unit.name = unit.location = pool_copy(&input->pool, bytes_of_text(member), error);
    if (!unit.name ||
        !within_limit(input->units.count + 1, LIMIT_GPU_MEMBERS, "members with GPU code", error))
        return false;
    struct mapping taken = *content;
    *content = (struct mapping){0};
    return input_add_unit(input, unit, taken, run, error) || FAIL_IN_UNIT(error, &unit);
}

const struct unit *package_patched_unit(const struct input *input, const char *member) {
    FOR_EACH (unit, &input->units) {
        if (strcmp((*unit)->location, member) == 0 && unit_changes(*unit))
            return *unit;
    }
    return NULL;
}

bool package_check_output(struct input *input, const struct run *run, struct error *error) {
    /* The patched members, and a .conda's new payload. The originals are there already. */
    uint64_t scratch = input->info.size;
    FOR_EACH (unit, &input->units)
        scratch += unit_changes(*unit) ? (*unit)->subject->size : 0;
    return directory_check_space(system_temporary_directory(), scratch, error) &&
           output_check(input->output, input->info.size, run, error);
}

bool package_write(struct input *input, output_filler fill, void *context, const struct run *run,
                   struct error *error) {
    bool written = true;
    FOR_EACH (unit, &input->units) {
        if (written && unit_changes(*unit))
            written = unit_write_to_scratch(*unit, run, error) || FAIL_IN_UNIT(error, *unit);
    }
    struct output output = output_of(input);
    written = written && output_write(&output, fill, context, run, error);
    FOR_EACH (unit, &input->units) {
        if (!unit_changes(*unit))
            continue;
        unit_release(*unit);
        if (written)
            (*unit)->action = FATBIN_WRITTEN;
    }
    input->has_output_digest = written && file_digest(input->output, &input->output_digest, error);
    return input->has_output_digest;
}
