/* Watches a process and its descendants until it ends, and keeps a record of what they used. */
#include "base/family.h"
#include "base/monitor.h"
#include "base/path.h"
#include "base/system.h"
#include "commands/loop.h"
#include "sidecar/activation.h"
#include "sidecar/disk.h"
#include "usage/watcher.h"

#include <time.h>

/* A process that is killed gives no warning, so it is looked at often, within this share of a core.
 */
#define LONGEST_PAUSE_ON_WINDOWS 0.2
#define SHORTEST_PAUSE 0.02
#define LONGEST_WAIT 0.2
#define SHARE_OF_CORE 0.01

struct recording {
    fatbin_start *start;
    void *context;
    const char *directory;
    uint64_t number; /* It names the run's file. */
    struct family *family;
    struct usage usage;
    struct watcher watcher;
    size_t first_new;
    size_t saved_count;
};

static bool open_record(struct session *session, struct error *error) {
    struct recording *recording = session->state;
    const struct fatbin_options *options = &session->tree.options;
    if (!options->record || !options->pid == !recording->start)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give --record with a command, or with --pid",
                         "a record needs a directory, and one process to watch");
    if (!usage_create(options->record, error) ||
        !(recording->directory = path_resolve(&session->pool, options->record, error)) ||
        !usage_read(&recording->usage, recording->directory, error))
        return false;
    recording->first_new = recording->saved_count = recording->usage.modules.count;
    recording->usage.has_whole_libraries = false;
    recording->family = family_open(error);
    return recording->family != NULL;
}

/* It is a store with nothing in it. It stays, since a descendant may outlive the command. */
static const char *write_library(struct session *session, struct error *error) {
    const struct recording *recording = session->state;
    const char *path = path_join(&session->pool, recording->directory, USAGE_LIBRARY, error);
    struct sidecar *store = path ? disk_open(&session->pool, path, false, error) : NULL;
    activation_list files = {0};
    if (!store || !directory_create_private(path, error) ||
        !activation_list_libraries(&session->pool, store, NULL, &files, error))
        return NULL;
    FOR_EACH (file, &files) {
        if (!sidecar_put(store, (struct new_file){.path = file->path}, file->content, error))
            return NULL;
    }
    return path;
}

static bool start_process(struct session *session, uint32_t *process, struct error *error) {
    const struct recording *recording = session->state;
    const char *library = write_library(session, error);
    const char *const variables[] = {
        pool_format(&session->pool, error, USAGE_VARIABLE "=%s", recording->directory),
        pool_format(&session->pool, error, USAGE_RECORDER_VARIABLE "=%s",
                    family_address(recording->family)),
        NULL};
    if (!library || !variables[0] || !variables[1])
        return false;
    *process = recording->start(recording->context, library, variables);
    return *process || FAIL(error, FATBIN_ERROR_USAGE, "the command could not be started");
}

static bool follow(struct session *session, struct error *error) {
    struct recording *recording = session->state;
    uint32_t process = (uint32_t)session->tree.options.pid;
    if (recording->start && !start_process(session, &process, error))
        return false;
    const double unique[] = {process, (double)time(NULL), system_seconds()};
    recording->number = sidecar_hash(unique, sizeof unique).low;
    return family_follow(recording->family, process, error);
}

/* On a machine without one, only PTX is watched. */
static bool find_gpus(struct session *session, struct error *error) {
    struct recording *recording = session->state;
    struct targets targets = {0};
    if (!targets_parse(&session->pool, "native", &targets, error))
        return error->status == FATBIN_ERROR_USAGE;
    recording->watcher.gpus = targets.gpus;
    return true;
}

/* The recorder may be killed together with its job. */
static bool save(struct recording *recording, struct error *error) {
    if (recording->saved_count == recording->usage.modules.count)
        return true;
    recording->saved_count = recording->usage.modules.count;
    return usage_write_run(&recording->usage, recording->first_new, recording->directory,
                           recording->number, error);
}

static bool watch(struct session *session, struct error *error) {
    struct recording *recording = session->state;
    struct watcher *watcher = &recording->watcher;
    struct family_visitor visitor = {watcher_visit, watcher};
    struct error ignored;
    double next = 0;
    for (bool is_last = false; !is_last;) {
        is_last = family_has_ended(recording->family) ||
                  !monitor_continue(session->tree.monitor, &ignored);
        double start = system_seconds();
        if (start < next && !is_last) {
            if (!family_wait(recording->family, MIN(next - start, LONGEST_WAIT), visitor, error))
                return false;
            continue;
        }
        watcher->seconds_reading = 0;
        size_t count = recording->usage.modules.count;
        if (!family_visit(recording->family, visitor, error) || !save(recording, error))
            return false;
        double cost = system_seconds() - start - watcher->seconds_reading;
        /* Where modules have just been used, more will follow. */
        bool is_active = count < recording->usage.modules.count;
        double pause = is_active ? 0 : cost / SHARE_OF_CORE;
        /* There, no process waits for a last look before it ends. */
        if (system_is_windows)
            pause = MIN(pause, LONGEST_PAUSE_ON_WINDOWS);
        next = system_seconds() + MAX(SHORTEST_PAUSE, pause);
    }
    return true;
}

/* The processes have added what they generated. */
static bool sum_up(struct session *session, struct error *error) {
    struct recording *recording = session->state;
    struct fatbin_usage *facts = POOL_NEW(session->report_pool, struct fatbin_usage, 1, error);
    struct usage usage = {0};
    bool is_read = facts && usage_read(&usage, recording->directory, error);
    if (is_read) {
        *facts = (struct fatbin_usage){
            .modules = usage.modules.count,
            .generated = usage.generated.count,
            .with_jit_options = usage.with_jit_options,
            .linked = usage.linked,
            .has_whole_libraries = usage.has_whole_libraries,
        };
        FOR_EACH (module, &usage.modules) {
            facts->ptx_size += module->ptx_size;
            facts->cpu_seconds += module->ptx_size ? guess_compile_seconds(module->ptx_size) : 0;
        }
        session->usage_facts = facts;
    }
    pool_free(&usage.pool);
    return is_read;
}

struct fatbin_report *fatbin_record(fatbin_start *start, void *context,
                                    const struct fatbin_options *options) {
    static const struct purpose purpose = {.name = "run", .aim = AIM_LIST};
    struct recording recording = {start, context, .watcher.usage = &recording.usage};
    struct session session;
    if (!loop_open(&session, &purpose, NULL, options))
        return NULL;
    session.state = &recording;
    loop_step(&session, open_record);
    loop_step(&session, follow);
    loop_step(&session, find_gpus);
    loop_step(&session, watch);
    family_close(recording.family);
    loop_step(&session, sum_up);
    pool_free(&recording.watcher.pool);
    pool_free(&recording.usage.pool);
    return loop_close(&session);
}
