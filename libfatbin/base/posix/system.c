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

/* Debian's name for the directory of this processor's libraries. */
#ifdef __aarch64__
#define MULTIARCH "aarch64-linux-gnu"
#else
#define MULTIARCH "x86_64-linux-gnu"
#endif

const bool system_is_windows = false;
const char system_program_suffix[] = "";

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

unsigned system_driver_version(struct pool *pool) {
    /* The words before the version differ between the open and the closed module. */
    struct bytes text = system_read_file(pool, "proc/driver/nvidia/version");
    struct bytes line = {0};
    struct bytes word;
    unsigned version;
    text_take_word(&text, "\n", &line);
    while (text_take_word(&line, WHITE_SPACE, &word)) {
        if (text_take_number(&word, &version) && text_take(&word, "."))
            return version;
    }
    return 0;
}

static const char *library_in(struct pool *pool, const char *directory, const char *name) {
    struct error ignored;
    const char *place = path_join(pool, system_root(), directory, &ignored);
    const char *path = place ? path_join(pool, place, name, &ignored) : NULL;
    return path && file_info(path).kind == FILE_REGULAR ? path : NULL;
}

const char *system_library(struct pool *pool, const char *name) {
    static const char *const defaults[] = {
        "lib/" MULTIARCH, "usr/lib/" MULTIARCH, "lib64", "usr/lib64", "lib", "usr/lib"};
    const char *found = NULL;
    /* Every format of the loader's cache holds each library's path as a string. */
    struct bytes cache = system_read_file(pool, "etc/ld.so.cache");
    const char *path;
    for (size_t at = 0; !found && (path = bytes_string_at(cache, at)); at += strlen(path) + 1) {
        struct error ignored;
        if (path[0] == '/' && strcmp(path_name(path), name) == 0 &&
            (found = path_parent(pool, path + 1, &ignored)))
            found = library_in(pool, found, name);
    }
    for (size_t i = 0; !found && i < COUNT_OF(defaults); i++)
        found = library_in(pool, defaults[i], name);
    return found;
}

system_function system_driver_function(const char *name) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    void *address = driver ? dlsym(driver, name) : NULL;
    system_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}
