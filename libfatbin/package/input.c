#include "package/input.h"

#include "base/path.h"

static const struct input *earlier_twin(const struct input *input, const struct run *run) {
    for (const struct input *earlier = run->inputs.items; earlier < input; earlier++) {
        if (earlier->real_path && strcmp(earlier->real_path, input->real_path) == 0)
            return earlier;
    }
    return NULL;
}

static bool check_output_is_own(const struct input *input, const struct run *run,
                                struct error *error) {
    struct file_info output = file_info(input->output);
    FOR_EACH (other, &run->inputs) {
        if (other < input && other->output && strcmp(other->output, input->output) == 0)
            return FAIL(error, FATBIN_ERROR_USAGE,
                        "%s is already the output of %s; patch them into different directories",
                        input->output, other->path);
        if (run->options.output && !file_is_same(output, input->info) &&
            file_is_same(output, file_info(other->path)))
            return FAIL(error, FATBIN_ERROR_USAGE,
                        "its output would replace the input %s; choose another -o", other->path);
    }
    return true;
}

bool input_open(struct input *input, const struct run *run, struct error *error) {
    input->real_path = path_resolve(&input->pool, input->path, error);
    if (!input->real_path)
        return false;
    input->info = file_info(input->real_path);
    const struct input *twin = earlier_twin(input, run);
    if (twin) {
        input->kind = twin->kind;
        input->action = FATBIN_DUPLICATE;
        return true;
    }
    if (input->info.kind != FILE_REGULAR)
        return FAIL(error, FATBIN_ERROR_UNSUPPORTED,
                    "not a regular file; name the libraries or executables themselves");
    input->kind = &single_file_kind;
    return input->kind->open(input, run, error) && check_output_is_own(input, run, error);
}

void input_close(struct input *input) {
    FOR_EACH (unit, &input->units)
        unit_close(*unit);
    pool_free(&input->pool);
}

struct unit *input_add_unit(struct input *input, const char *name, struct error *error) {
    struct unit *unit = POOL_NEW(&input->pool, struct unit, 1, error);
    if (!unit || !VECTOR_PUSH(&input->pool, error, &input->units, unit))
        return NULL;
    unit->name = name;
    return unit;
}

bool input_gains_code(const struct input *input) {
    FOR_EACH (unit, &input->units) {
        if (unit_gains_code(*unit))
            return true;
    }
    return false;
}

bool input_has_findings(const struct input *input) {
    FOR_EACH (unit, &input->units) {
        if (!(*unit)->excluded && plan_has(&(*unit)->plan, FATBIN_CANNOT))
            return true;
    }
    return false;
}
