/* Cubins that fatpatch made with a ptxas that is known to miscompile. */
#ifndef REPORT_FAULTY_H
#define REPORT_FAULTY_H

#include "session/session.h"

#define FAULTY_PTXAS "faulty-ptxas"

/* For a command that need name no GPU, while the file's content is still there. */
bool faulty_cubins_examine(struct gpu_file *file, struct session *session, struct error *error);
/* Adds a finding for those that the GPUs get, or for all if no GPU was named. */
bool faulty_cubins_report(struct input *input, struct session *session, struct error *error);

#endif
