/* check's table of inputs against partitions, or against GPUs. */
#ifndef COMMANDS_SITE_TABLE_H
#define COMMANDS_SITE_TABLE_H

#include "session/session.h"

struct column {
    struct fatbin_partition partition; /* Its texts last as long as the report. */
    const struct fatbin_report
        *report; /* Which has that target. Only its inputs and targets count. */
};

typedef VECTOR(struct column) column_list;

/* Sets the run's `table`. */
bool table_make(struct session *session, const column_list *columns, struct error *error);
/* The same from the run's own inputs, where that was asked for or it has several environments. */
bool table_make_for_session(struct session *session, struct error *error);

#endif
