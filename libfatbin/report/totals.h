/* Decisions, counted. */
#ifndef REPORT_TOTALS_H
#define REPORT_TOTALS_H

#include "decide/decision.h"

/* Each of these keeps the totals' `grade` true. */

/* Counts it among its file's. */
void totals_count(struct fatbin_totals *totals, const struct decision *decision);
/* Counts it among its input's, which leave out what sets no status. */
void totals_count_for_input(struct fatbin_totals *totals, const struct decision *decision);
void totals_add(struct fatbin_totals *sum, const struct fatbin_totals *more);

#endif
