#include "base/system.h"

#include "base/file.h"
#include "base/path.h"
#include "base/posix/cgroup.h"
#include "base/text.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static struct cgroup_limits own_limits(void) {
    return cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

unsigned system_cores(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t limit = own_limits().cores;
    return (unsigned)MIN((uint64_t)MAX(cores, 1), limit);
}

uint64_t system_available_memory(void) {
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct pool pool = {0};
    struct error ignored;
    struct bytes text;
    if (file_read(&pool, "/proc/meminfo", &text, &ignored) &&
        text_skip_past(&text, "MemAvailable:"))
        memory = strtoull((const char *)text.data, NULL, 10) * KIB;
    pool_free(&pool);
    uint64_t limit = own_limits().memory;
    return MIN(memory, limit);
}

double system_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct tm system_calendar(int64_t unix_seconds) {
    struct tm time = {0};
    gmtime_r(&(time_t){unix_seconds}, &time);
    return time;
}

const char *system_variable(const char *name) {
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

const char *system_temporary_directory(void) {
    const char *directory = system_variable("TMPDIR");
    return directory ? directory : "/tmp";
}

bool system_cache_directory(struct pool *pool, const char **path, struct error *error) {
    const char *home = system_variable("HOME");
    *path = system_variable("XDG_CACHE_HOME");
    if (*path || !home)
        return true;
    *path = path_join(pool, home, ".cache", error);
    return *path != NULL;
}

const char *system_own_executable(struct pool *pool) {
    struct error ignored;
    return path_resolve(pool, "/proc/self/exe", &ignored);
}

system_function system_driver_function(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    void *address = driver ? dlsym(driver, name) : NULL;
    system_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}
