#include "platform.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A store has this for each platform, as libfatbin/sidecar/preload.h describes. */
#define PRELOADED "fatpatch-sidecar-before-libasan.so"

static bool prepend(const char *variable, const char *item) {
    const char *old = getenv(variable);
    char *value;
    if (asprintf(&value, "%s%s%s", item, old && old[0] ? ":" : "", old ? old : "") < 0)
        return false;
    bool is_set = setenv(variable, value, 1) == 0;
    free(value);
    return is_set;
}

static bool preload(const char *directory, const char *machine) {
    /* A sandbox such as gVisor may give the loader no value for $PLATFORM. */
    const char *platform = getauxval(AT_PLATFORM) ? "$PLATFORM" : machine;
    char path[2 * PATH_MAX];
    /* LD_PRELOAD is split at spaces too, and the search path is not. */
    if (strchr(directory, ' ')) {
        snprintf(path, sizeof path, "%s/preload/%s", directory, platform);
        return prepend("LD_LIBRARY_PATH", path) && prepend("LD_PRELOAD", PRELOADED);
    }
    snprintf(path, sizeof path, "%s/preload/%s/" PRELOADED, directory, platform);
    return prepend("LD_PRELOAD", path);
}

void platform_run(const char *store, const char *const *command, char *mistake, size_t size) {
    struct utsname system;
    char directory[PATH_MAX] = "";
    char library[2 * PATH_MAX];
    uname(&system);
    snprintf(library, sizeof library, "%s/fatpatch-sidecar-%s.so",
             realpath(store, directory) ? directory : store, system.machine);
    if (access(library, R_OK) != 0) {
        snprintf(
            mistake, size,
            "%s is no sidecar store for this system; fill it with 'fatpatch add-arch --sidecar'",
            store);
        return;
    }
    if (strpbrk(directory, ":;$")) {
        snprintf(mistake, size, "the loader takes no path with ':', ';' or '$'; move %s", store);
        return;
    }
    snprintf(library, sizeof library, "%s/preload/%s/" PRELOADED, directory, system.machine);
    bool is_set = true;
    if (access(library, R_OK) == 0)
        is_set = preload(directory, system.machine);
    else
        fprintf(stderr, RUN_OUTDATED_WARNING, store);
    /* A program inherits what is ignored. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    if (is_set)
        execvp(command[0], (char *const *)command);
    snprintf(mistake, size, "cannot run %s: %s", command[0], strerror(errno));
}
