/* Copies what a run found into the public structs, which outlive it, and draws the conclusions. */
#ifndef ENGINE_REPORT_H
#define ENGINE_REPORT_H

#include "engine/run.h"

/* Made before the run, so that its outcome can always be reported. NULL without memory. */
struct report *report_create(void);
/* What is allocated here lasts as long as the report. */
struct pool *report_pool(struct report *report);
/* NULL without memory, which report_finish then says. */
const struct fatbin_input *report_add_input(struct report *report, const struct input *input);
/* `failure` is NULL if the run came to its end. */
struct fatbin_report *report_finish(struct report *report, const struct run *run,
                                    const struct error *failure);

/* Adds up the counts that tables of many files show. */
void report_add_totals(struct fatbin_totals *sum, const struct fatbin_totals *more);

#endif
