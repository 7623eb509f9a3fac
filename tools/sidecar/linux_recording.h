/* How a process on Linux helps its recorder. Both do nothing unless it is being recorded. */
#ifndef SIDECAR_LINUX_RECORDING_H
#define SIDECAR_LINUX_RECORDING_H

#include "platform.h"

/* Has the kernel map only those pages of the file's GPU code that are read. */
void linux_read_page_by_page(const struct loaded *loaded);
/* At the end of the process: waits while the recorder takes a last look at its pages. */
void linux_call_recorder(void);

#endif
