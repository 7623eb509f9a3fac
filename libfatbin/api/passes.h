/* The passes that commands share. A pass that fails for one input takes only that input out. */
#ifndef API_PASSES_H
#define API_PASSES_H

#include "package/input.h"

typedef bool (*run_pass)(struct run *run, struct error *error);
typedef bool (*input_pass)(struct input *input, struct run *run, struct error *error);

/* Sets a run up, takes it through `passes`, and reports on it. */
struct fatbin_report *run_command(const char *const *paths, const struct fatbin_options *options,
                                  const struct operation *operation, run_pass passes);

/* Whether the input still takes part. */
bool input_is_active(const struct input *input);
/* Fails only when the run is cancelled. */
bool for_each_input(struct run *run, input_pass pass, struct error *error);

/* Opens every input, and has the operation examine each unit. */
bool read_inputs(struct run *run, struct error *error);
/* The same for a command that is about entries, and makes no plan for any GPU. */
bool read_without_targets(struct run *run, struct error *error);
/* Runs the jobs that were submitted. */
bool compile_jobs(struct run *run, struct error *error);
/* Writes the input if the operation changes it, and gives it its action. */
bool write_input(struct input *input, struct run *run, struct error *error);
/* Gives the action to the input, and to the units that would have changed. */
void mark_unwritten(struct input *input, enum fatbin_action action);

#endif
