/* A library, an executable or a .fatbin that the user named. */
#include "base/path.h"
#include "package/installed/installation.h"
#include "package/output.h"

static const char *destination_of(struct input *input, const struct run *run, struct error *error) {
    const char *output = input->output_dir;
    if (!output)
        return input->real_path;
    if (run->named_input_count > 1 || path_ends_in_separator(output) ||
        file_info(output).kind == FILE_DIRECTORY)
        output = path_join(&input->pool, output, path_name(input->path), error);
    const char *existing;
    if (!output || !path_resolve_if_there(&input->pool, output, &existing, error))
        return NULL;
    if (existing && path_equal(existing, input->real_path)) {
        (void)FAIL_OWN_OUTPUT(error);
        return NULL;
    }
    return output;
}

static bool open_file(struct input *input, struct run *run, struct error *error) {
    const char *output = run_writes(run) ? destination_of(input, run, error) : NULL;
    if (run_writes(run) && (!output || !output_choose(input, output, output, run, error)))
        return false;
    if (input->action == FATBIN_SKIPPED)
        return true;
    struct unit unit = {input->path, input->real_path, output, .was_named = true,
                        .excluded = input->excluded};
    struct mapping content = input->content;
    input->content = (struct mapping){0};
    return input_add_unit(input, unit, content, run, error) &&
           (input->state = POOL_NEW(&input->pool, struct installation, 1, error)) &&
           installation_find(input->state, input, run, error);
}

static bool check_file_output(struct input *input, const struct run *run, struct error *error) {
    return output_check(input->output, input->info.size, run, error);
}

static bool write_file(struct input *input, const struct run *run, struct error *error) {
    struct unit *unit = input->units.items[0];
    bool written = installation_prepare_records(input->state, input, run, error) &&
                   output_write_unit(unit, run, error);
    input->has_output_digest = written;
    input->output_digest = unit->subject->patched_digest;
    /* Also after a failure, in case the records went ahead. */
    struct error second;
    return installation_update_records(input->state, input, run, written ? error : &second) &&
           written;
}

static bool write_unchanged_file(struct input *input, const struct run *run, struct error *error) {
    return output_copy_if_asked(input, run, error) &&
           installation_update_records(input->state, input, run, error);
}

const struct input_kind single_file_kind = {
    .name = "file",
    .open = open_file,
    .check_output = check_file_output,
    .write = write_file,
    .write_unchanged = write_unchanged_file,
};
