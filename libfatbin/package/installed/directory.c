/* Each file is replaced by rename, so a package cache that is hard-linked to it stays as it was. */
#include "package/installed/directory.h"

#include "base/path.h"
#include "package/installed/installation.h"
#include "package/output.h"

static struct output output_of_unit(const struct unit *unit) {
    return (struct output){unit->location, unit->info, unit->output};
}

static bool open_tree(struct input *input, struct run *run, struct error *error) {
    struct installation *tree = input->state =
        POOL_NEW(&input->pool, struct installation, 1, error);
    if (input->output_dir && file_is_same(file_info(input->output_dir), input->info))
        return FAIL_OWN_OUTPUT(error);
    input->output = input->output_dir ? input->output_dir : input->real_path;
    if (!tree || !directory_walk(input, run, &tree->python_records, error))
        return false;
    FOR_EACH (found, &input->units) {
        struct unit *unit = *found;
        struct output output = output_of_unit(unit);
        if (!output_claim(&output, run, error))
            return FAIL_IN_UNIT(error, unit);
        if (run_has_flag(run, FATBIN_SKIP_EXISTING) && input->output_dir && unit_changes(unit) &&
            file_info(unit->output).kind == FILE_REGULAR) {
            unit_release(unit);
            unit->action = FATBIN_SKIPPED;
            unit->sets_status = false;
        }
    }
    return installation_find(tree, input, run, error);
}

static bool check_tree_output(struct input *input, const struct run *run, struct error *error) {
    uint64_t needed = 0;
    FOR_EACH (unit, &input->units) {
        if (!unit_changes(*unit))
            continue;
        /* In place, each old file's room comes free, unless a package cache shares it. */
        needed = (input->output_dir ? needed : 0) + (*unit)->subject->size;
        if (!output_check((*unit)->output, needed, run, error))
            return FAIL_IN_UNIT(error, *unit);
    }
    return true;
}

static bool write_unit(struct input *input, struct unit *unit, const struct run *run,
                       struct error *error) {
    if (unit_changes(unit))
        return output_write_unit(unit, run, error);
    if (!input->output_dir || !run_has_flag(run, FATBIN_COPY_UNCHANGED) ||
        unit->action != FATBIN_UNCHANGED)
        return true;
    struct output output = output_of_unit(unit);
    input->action = unit->action = FATBIN_COPIED;
    return output_copy(&output, NULL, run, error);
}

static bool write_tree(struct input *input, const struct run *run, struct error *error) {
    bool written = installation_prepare_records(input->state, input, run, error);
    FOR_EACH (unit, &input->units) {
        if (written && !run_has_flag(run, FATBIN_DRY_RUN))
            written = write_unit(input, *unit, run, error) || FAIL_IN_UNIT(error, *unit);
    }
    /* Also after a failure, for the files that came before it. */
    struct error second;
    return installation_update_records(input->state, input, run, written ? error : &second) &&
           written;
}

const struct input_kind directory_kind = {
    .name = "directory",
    .open = open_tree,
    .check_output = check_tree_output,
    .write = write_tree,
    .write_unchanged = write_tree,
    .audit = installation_audit,
};

const struct input_kind environment_kind = {
    .name = "environment",
    .open = open_tree,
    .check_output = check_tree_output,
    .write = write_tree,
    .write_unchanged = write_tree,
    .audit = installation_audit,
};
