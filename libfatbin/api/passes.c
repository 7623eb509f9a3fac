#include "api/passes.h"

#include "api/report.h"
#include "api/setup.h"
#include "base/monitor.h"

bool input_is_active(const struct input *input) {
    return input->action == FATBIN_UNCHANGED && !input->passed_over;
}

static void announce(const struct run *run, enum fatbin_phase phase) {
    size_t index = run->current_input;
    monitor_progress(run->monitor, (struct fatbin_progress){
                                       .phase = phase,
                                       .path = run->inputs.items[index]->path,
                                       .done = index,
                                       .total = run->inputs.count,
                                       .fraction = (double)index / (double)run->inputs.count,
                                       .seconds_left = -1,
                                   });
}

/* Opening a directory adds inputs on the way. */
bool for_each_input(struct run *run, input_pass pass, struct error *error) {
    for (run->current_input = 0; run->current_input < run->inputs.count; run->current_input++) {
        struct input *input = run->inputs.items[run->current_input];
        struct error fault;
        if (!monitor_continue(run->monitor, error))
            return false;
        if (!input_is_active(input) || pass(input, run, &fault))
            continue;
        if (fault.status == FATBIN_ERROR_CANCELLED) {
            *error = fault;
            return false;
        }
        input_fail(input, &fault);
    }
    return true;
}

static bool read_input(struct input *input, struct run *run, struct error *error) {
    announce(run, FATBIN_PHASE_READING);
    return input_open(input, run, error);
}

static bool read_directory(struct input *input, struct run *run, struct error *error) {
    return input->info.kind != FILE_DIRECTORY || read_input(input, run, error);
}

static bool read_file(struct input *input, struct run *run, struct error *error) {
    return input->info.kind == FILE_DIRECTORY || read_input(input, run, error);
}

bool read_inputs(struct run *run, struct error *error) {
    return (run->inputs.count || FAIL(error, FATBIN_ERROR_USAGE, "no file was given")) &&
           for_each_input(run, read_directory, error) && for_each_input(run, read_file, error);
}

bool read_without_targets(struct run *run, struct error *error) {
    run->targets.count = 0;
    return read_inputs(run, error);
}

bool compile_jobs(struct run *run, struct error *error) {
    FOR_EACH (ptxas, &run->toolchains.found)
        monitor_message(run->monitor, FATBIN_MESSAGE_DETAIL, "%s ptxas %s at %s",
                        ptxas->chosen ? "using" : "found", ptxas->version_text, ptxas->path);
    FOR_EACH (directory, &run->caches.read_only) {
        if (file_info(*directory).kind != FILE_DIRECTORY)
            monitor_message(run->monitor, FATBIN_MESSAGE_WARNING,
                            "%s is not a directory; check --read-cache and FATPATCH_READ_CACHES",
                            *directory);
    }
    struct schedule_limits limits = {
        .workers = run->options.jobs,
        .max_memory = run->options.max_memory,
        .timeout_seconds = (double)run->options.timeout_seconds,
    };
    return batch_run(&run->batch, run->caches, limits, run->monitor, error);
}

void mark_unwritten(struct input *input, enum fatbin_action action) {
    input->action = action;
    FOR_EACH (unit, &input->units) {
        if (unit_changes(*unit))
            (*unit)->action = action;
    }
}

bool write_input(struct input *input, struct run *run, struct error *error) {
    if (!input_changes(input))
        return input->kind->write_unchanged(input, run, error);
    if (run_has_flag(run, FATBIN_DRY_RUN)) {
        mark_unwritten(input, FATBIN_WOULD_WRITE);
        return true;
    }
    announce(run, FATBIN_PHASE_WRITING);
    if (!input->kind->write(input, run, error))
        return false;
    input->action = FATBIN_WRITTEN;
    return true;
}

struct fatbin_report *run_command(const char *const *paths, const struct fatbin_options *options,
                                  const struct operation *operation, run_pass passes) {
    struct report *report = report_create();
    if (!report)
        return NULL;
    struct run run = {.report_pool = report_pool(report), .operation = operation};
    struct error error;
    bool finished = run_set_up(&run, paths, options, &error) && passes(&run, &error);
    struct fatbin_report *result = report_finish(report, &run, finished ? NULL : &error);
    run_close(&run);
    return result;
}
