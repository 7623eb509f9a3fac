/* As platform_posix.h. */
#ifndef FATPATCH_PLATFORM_WINDOWS_H
#define FATPATCH_PLATFORM_WINDOWS_H

#define SYSTEM_SHELL SHELL_CMD
/* cmd and PowerShell have no way in common to name a variable. */
#define ACTIVE_ENVIRONMENT ".venv"

#endif
