/* As platform_posix.h. */
#ifndef FATPATCH_PLATFORM_WINDOWS_H
#define FATPATCH_PLATFORM_WINDOWS_H

#define SHELL_IS_CMD true
#define ACTIVE_ENVIRONMENT "\"%CONDA_PREFIX%\""

#endif
