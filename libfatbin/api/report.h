/* Copies what a run found into the public structs, which outlive it. */
#ifndef API_REPORT_H
#define API_REPORT_H

#include "package/input.h"

/* Made before the run, so that its outcome can always be told. NULL without memory. */
struct report *report_create(void);
/* What is allocated here lasts as long as the report. */
struct pool *report_pool(struct report *report);
/* `failure` is NULL if the run came to its end. */
struct fatbin_report *report_finish(struct report *report, const struct run *run,
                                    const struct error *failure);

#endif
