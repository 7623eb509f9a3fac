/* Running a command while the library records it. */
#ifndef FATPATCH_RECORDING_H
#define FATPATCH_RECORDING_H

#include "arguments.h"

/* Records the command, or with none the process of --pid, and says in one line what the record has.
 * The command gets the variables too, which may be NULL. Sets how the command ended. Gives the
 * report, or fills in the `mistake` and gives NULL. */
struct fatbin_report *recording_run(struct arguments *arguments, const char *const *command,
                                    const char *const *variables, int *ending);

#endif
