/* The pipeline, as a list of passes. A pass that fails for one input takes only that input out. */
#include "api/report.h"
#include "api/setup.h"
#include "base/monitor.h"

typedef bool (*input_pass)(struct input *input, struct run *run, struct error *error);

static bool is_active(const struct input *input) {
    return input->action != FATBIN_FAILED && input->action != FATBIN_DUPLICATE;
}

static void explain_failure(struct input *input) {
    struct error cause = input->error;
    if (cause.status == FATBIN_ERROR_DAMAGED)
        error_set(&input->error, cause.status, "damaged: %s; download or install it again",
                  cause.message);
    input->action = FATBIN_FAILED;
}

/* Fails only when the run is cancelled. */
static bool for_each_input(struct run *run, input_pass pass, struct error *error) {
    FOR_EACH (input, &run->inputs) {
        struct error fault;
        if (!monitor_continue(run->monitor, error))
            return false;
        if (!is_active(input) || pass(input, run, &fault))
            continue;
        if (fault.status == FATBIN_ERROR_CANCELLED) {
            *error = fault;
            return false;
        }
        input->error = fault;
        explain_failure(input);
    }
    return true;
}

static void announce(const struct input *input, const struct run *run, enum fatbin_phase phase) {
    size_t index = (size_t)(input - run->inputs.items);
    monitor_progress(run->monitor, (struct fatbin_progress){
                                       .phase = phase,
                                       .path = input->path,
                                       .done = index,
                                       .total = run->inputs.count,
                                       .fraction = (double)index / (double)run->inputs.count,
                                       .seconds_left = -1,
                                   });
}

static bool read_input(struct input *input, struct run *run, struct error *error) {
    announce(input, run, FATBIN_PHASE_READING);
    return input_open(input, run, error);
}

static bool find_toolchains(struct run *run, struct error *error) {
    bool needed = false;
    FOR_EACH (input, &run->inputs)
        needed |= is_active(input) && input_gains_code(input);
    return !needed || toolchains_find(&run->toolchains, run->options.ptxas, error);
}

static bool is_withheld(const struct input *input, const struct run *run) {
    return run_has_flag(run, FATBIN_STRICT) && input_has_findings(input);
}

static bool plan_input(struct input *input, struct run *run, struct error *error) {
    FOR_EACH (unit, &input->units) {
        if (!unit_plan_jobs(*unit, run, error))
            return FAIL_IN_UNIT(error, input, *unit);
    }
    if (run_has_flag(run, FATBIN_DRY_RUN) || !input_gains_code(input) || is_withheld(input, run))
        return true;
    if (!input->kind->check_output(input, run, error))
        return false;
    FOR_EACH (unit, &input->units) {
        if (!unit_submit_jobs(*unit, run, error))
            return false;
    }
    return true;
}

static bool compile(struct run *run, struct error *error) {
    FOR_EACH (ptxas, &run->toolchains.found)
        monitor_message(run->monitor, FATBIN_MESSAGE_DETAIL, "%s ptxas %s at %s",
                        ptxas->chosen ? "using" : "found", ptxas->version_text, ptxas->path);
    struct schedule_limits limits = {
        .workers = run->options.jobs,
        .max_memory = run->options.max_memory,
        .timeout_seconds = (double)run->options.timeout_seconds,
    };
    return batch_run(&run->batch, run->options.cache_dir, limits, run->monitor, error);
}

static void mark_unwritten(struct input *input, enum fatbin_action action) {
    input->action = action;
    FOR_EACH (unit, &input->units) {
        if (unit_gains_code(*unit))
            (*unit)->action = action;
    }
}

static bool copy_unchanged(struct input *input, struct run *run, struct error *error) {
    if (!run_has_flag(run, FATBIN_COPY_UNCHANGED) || !run->options.output ||
        file_is_same(input->info, file_info(input->output)))
        return true;
    input->action = run_has_flag(run, FATBIN_DRY_RUN) ? FATBIN_WOULD_WRITE : FATBIN_COPIED;
    return input->action == FATBIN_WOULD_WRITE ||
           (input->kind->check_output(input, run, error) && input->kind->copy(input, run, error));
}

static bool write_input(struct input *input, struct run *run, struct error *error) {
    FOR_EACH (unit, &input->units) {
        if (!plan_settle(&(*unit)->plan, &(*unit)->binary.host, error))
            return FAIL_IN_UNIT(error, input, *unit);
    }
    if (is_withheld(input, run)) {
        mark_unwritten(input, FATBIN_WITHHELD);
        return true;
    }
    if (!input_gains_code(input))
        return copy_unchanged(input, run, error);
    if (run_has_flag(run, FATBIN_DRY_RUN)) {
        mark_unwritten(input, FATBIN_WOULD_WRITE);
        return true;
    }
    announce(input, run, FATBIN_PHASE_WRITING);
    if (!input->kind->write(input, run, error))
        return false;
    input->action = FATBIN_WRITTEN;
    return true;
}

struct fatbin_report *fatbin_add_arch(const char *const *paths,
                                      const struct fatbin_options *options) {
    struct report *report = report_create();
    if (!report)
        return NULL;
    struct run run = {0};
    struct error error;
    bool finished = run_set_up(&run, paths, options, &error) &&
                    for_each_input(&run, read_input, &error) && find_toolchains(&run, &error) &&
                    for_each_input(&run, plan_input, &error) && compile(&run, &error) &&
                    for_each_input(&run, write_input, &error);
    struct fatbin_report *result = report_finish(report, &run, finished ? NULL : &error);
    run_close(&run);
    return result;
}
