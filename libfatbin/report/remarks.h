/* What a user should know after add-arch, beside what became of each input. */
#ifndef REPORT_REMARKS_H
#define REPORT_REMARKS_H

#include "base/pool.h"

/* Gives the report its `remarks`, from its inputs or from those of its parts. */
bool remarks_make(struct pool *pool, struct fatbin_report *report, bool is_unchecked,
                  struct error *error);

#endif
