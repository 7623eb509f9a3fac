#include "package/archive/package.h"

#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"

const char *package_directory(struct input *input, struct error *error) {
    return input->output_dir ? input->output_dir : path_parent(&input->pool, input->path, error);
}

bool package_choose_output(struct input *input, const char *directory, const char *name,
                           struct run *run, struct error *error) {
    const char *path = path_join(&input->pool, directory, name, error);
    const char *unchanged = NULL;
    if (!path || (input->output_dir && !(unchanged = path_join(&input->pool, input->output_dir,
                                                               path_name(input->path), error))))
        return false;
    if (file_is_same(file_info(path), input->info))
        return FAIL(
            error, FATBIN_ERROR_USAGE,
            "the patched package would replace the original; choose another -o or --build-tag");
    return output_choose(input, path, unchanged, run, error);
}

bool package_pass_over_own(struct input *input, const struct run *run) {
    input->passed_over = input->was_found;
    if (input->passed_over)
        monitor_message(run->monitor, FATBIN_MESSAGE_DETAIL, "passing over %s, which fatpatch made",
                        input->path);
    return input->passed_over;
}

bool package_add_unit(struct input *input, const char *member, const struct digest *digest,
                      struct mapping *content, struct run *run, struct error *error) {
    struct unit unit = {.digest = *digest,
                        .excluded = run_excludes(run, member) || input->excluded};
    unit.name = unit.location = pool_copy(&input->pool, bytes_of_text(member), error);
    if (!unit.name)
        return false;
    struct mapping taken = *content;
    *content = (struct mapping){0};
    return input_add_unit(input, unit, taken, run, error) || FAIL_IN_UNIT(error, &unit);
}

bool package_check_output(struct input *input, const struct run *run, struct error *error) {
    /* The patched members, and a .conda's new payload. The originals are there already. */
    uint64_t scratch = input->info.size;
    FOR_EACH (unit, &input->units)
        scratch += unit_gains_code(*unit) ? (*unit)->subject->size : 0;
    return directory_check_space(system_temporary_directory(), scratch, error) &&
           output_check(input->output, input->info.size, run, error);
}

bool package_write(struct input *input, output_filler fill, void *context, const struct run *run,
                   struct error *error) {
    bool written = true;
    FOR_EACH (unit, &input->units) {
        if (written && unit_gains_code(*unit))
            written = unit_write_to_scratch(*unit, run, error) || FAIL_IN_UNIT(error, *unit);
    }
    struct output output = output_of(input);
    written = written && output_write(&output, fill, context, run, error);
    FOR_EACH (unit, &input->units) {
        if (!unit_gains_code(*unit))
            continue;
        unit_release(*unit);
        if (written)
            (*unit)->action = FATBIN_WRITTEN;
    }
    input->has_output_digest = written && file_digest(input->output, &input->output_digest, error);
    return input->has_output_digest;
}
