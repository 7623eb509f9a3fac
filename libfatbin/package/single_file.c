/* A library, an executable or a .fatbin that the user named. */
#include "base/path.h"
#include "package/input.h"
#include "package/replace.h"

static bool choose_output(struct input *input, const struct run *run, struct error *error) {
    const char *output = run->options.output;
    if (!output)
        output = input->real_path;
    else if (run->inputs.count > 1 || path_ends_in_separator(output) ||
             file_info(output).kind == FILE_DIRECTORY)
        output = path_join(&input->pool, output, path_name(input->path), error);
    input->output = output;
    return output != NULL;
}

static bool open_file(struct input *input, const struct run *run, struct error *error) {
    struct unit *unit = input_add_unit(input, input->path, error);
    return unit && file_map(input->real_path, &unit->content, error) &&
           unit_examine(unit, run, error) && choose_output(input, run, error);
}

static bool check_file_output(struct input *input, const struct run *run, struct error *error) {
    (void)run;
    return replace_check(input->output, input->info.size, error);
}

static struct replacement replacement_for(const struct input *input) {
    return (struct replacement){input->real_path, input->units.items[0]->content.info,
                                input->output};
}

static bool write_file(struct input *input, const struct run *run, struct error *error) {
    struct replacement replacement = replacement_for(input);
    struct unit *unit = input->units.items[0];
    if (!replace_with_patched(&replacement, unit, run, error))
        return false;
    unit->action = FATBIN_WRITTEN;
    return true;
}

static bool copy_file(struct input *input, const struct run *run, struct error *error) {
    struct replacement replacement = replacement_for(input);
    return replace_with_bytes(&replacement, input->units.items[0]->content.bytes, run, error);
}

const struct input_kind single_file_kind = {
    .name = "file",
    .open = open_file,
    .check_output = check_file_output,
    .write = write_file,
    .copy = copy_file,
};
