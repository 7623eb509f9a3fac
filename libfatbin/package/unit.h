/* A unit is one library, executable or .fatbin, wherever it came from. */
#ifndef PACKAGE_UNIT_H
#define PACKAGE_UNIT_H

#include "package/run.h"
#include "patch/plan.h"

struct unit {
    const char *name; /* As the user knows it. */
    struct mapping content;
    struct binary binary;
    struct plan plan;
    bool examined;
    bool excluded; /* It is reported on, but not changed. */
    enum fatbin_action action;
    uint64_t size_after;
};

/* Finds the modules in `content`, and what the driver would do with them. */
bool unit_examine(struct unit *unit, const struct run *run, struct error *error);
/* Chooses each module's ptxas, and warns of what the patch will cost. */
bool unit_plan_jobs(struct unit *unit, const struct run *run, struct error *error);
bool unit_submit_jobs(struct unit *unit, struct run *run, struct error *error);

/* Whether there is, or will be, a cubin to add. */
bool unit_gains_code(const struct unit *unit);
bool unit_write(struct unit *unit, const struct run *run, const char *scratch_directory,
                struct draft *draft, struct error *error);
void unit_close(struct unit *unit);

#endif
