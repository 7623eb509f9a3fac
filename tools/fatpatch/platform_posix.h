/* The words that differ with the system. The build chooses one of these files. */
#ifndef FATPATCH_PLATFORM_POSIX_H
#define FATPATCH_PLATFORM_POSIX_H

#define SYSTEM_SHELL SHELL_SH
#define ACTIVE_ENVIRONMENT "\"$CONDA_PREFIX\""

#endif
