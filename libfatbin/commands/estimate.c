#include "commands/estimate.h"

#include "base/monitor.h"
#include "base/system.h"
#include "base/text.h"
#include "compile/split.h"
#include "deliver/destination.h"

#define SHORTEST_ANNOUNCED_SECONDS 2.0

/* As it is stored, going by the modules of TensorFlow and torchvision. */
static uint64_t cubin_size(const struct job *job) {
    return job->result.state == JOB_CACHED ? job->result.stored.size
                                           : 2 * KIB + job->ptx.plain_size / 4;
}

/* A store has each fatbin anew, and a patch each bare one. */
static bool find_growth(const struct gpu_file *file, enum route route, uint64_t *size,
                        struct error *error) {
    struct pool pool = {0};
    order_list order;
    bool is_listed = gpu_file_order(&pool, file, route, &order, error);
    *size = 0;
    FOR_EACH (module, &order) {
        FOR_EACH (cubin, &module->cubins)
            *size += order_is_first(module, cubin) ? cubin_size(cubin->job) : 0;
        if (module->cubins.count &&
            (route == ROUTE_STORE || module->fatbin->linkage == FATBIN_BARE))
            *size += module->fatbin->bytes.size;
    }
    pool_free(&pool);
    return is_listed;
}

/* Sets *is_new unless the run has counted these bytes before. */
static bool count_once(struct session *session, struct bytes key, bool *is_new,
                       struct error *error) {
    const char *kept = (*is_new = !table_get(&session->estimated, key))
                           ? pool_copy(&session->pool, key, error)
                           : "";
    return kept && (!*is_new || table_put(&session->pool, &session->estimated,
                                          bytes_of(kept, key.size), session, error));
}

/* Copies of a file share their packs. */
static bool add_packs(struct session *session, const struct gpu_file *file, struct error *error) {
    bool is_new;
    uint64_t size;
    if (!gpu_file_gains(file, ROUTE_STORE))
        return true;
    if (!find_growth(file, ROUTE_STORE, &size, error))
        return false;
    uint64_t key[] = {(uintptr_t)file->key.store, file->key.size, file->task->matches.layout, size};
    if (!count_once(session, bytes_of(key, sizeof key), &is_new, error))
        return false;
    session->estimate->disk_size += is_new ? size : 0;
    return true;
}

static bool add_outputs(struct session *session, struct input *input, struct error *error) {
    struct node *root = &input->root;
    node_list files = input_files(&root);
    FOR_EACH (file, &files)
        session->estimate->disk_size +=
            (*file)->changes && !input_is_in_place(input) ? (*file)->size : 0;
    FOR_EACH (node, &input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        uint64_t size;
        if (!find_growth(file, ROUTE_PATCH, &size, error) || !add_packs(session, file, error))
            return false;
        if (file->original && !add_packs(session, file->original, error))
            return false;
        session->estimate->disk_size += size;
    }
    return true;
}

/* No count of cores ends a run before its longest job. */
static bool add_jobs(struct session *session, struct error *error) {
    struct fatbin_estimate *estimate = session->estimate;
    unsigned cores = MIN(session->tree.options.jobs, system_cores());
    double all = 0;
    double longest = 0;
    FOR_EACH (each, &session->batch.distinct) {
        const struct job *job = *each;
        bool is_new;
        if (!count_once(session, digest_bytes(&job->masked_key), &is_new, error))
            return false;
        estimate->jobs += is_new;
        estimate->cached += is_new && job->result.state == JOB_CACHED;
        if (!is_new || job->result.state == JOB_CACHED)
            continue;
        double seconds = job->expected.seconds;
        unsigned threads = job->is_split ? MIN(cores, SPLIT_MOST_THREADS) : 1;
        all += seconds;
        longest = MAX(longest, seconds / split_speed(threads));
    }
    estimate->cpu_seconds += all;
    estimate->seconds += MAX(all / cores, longest);
    return true;
}

static bool add_window(struct session *session, struct error *error) {
    if (!add_jobs(session, error))
        return false;
    FOR_EACH (opened, &session->window.inputs) {
        if ((*opened)->input.action == FATBIN_UNCHANGED &&
            !add_outputs(session, &(*opened)->input, error))
            return false;
    }
    return true;
}

static void announce(const struct session *session) {
    const struct fatbin_estimate *estimate = session->estimate;
    uint64_t count = estimate->jobs - estimate->cached;
    unsigned cores = MIN(session->tree.options.jobs, system_cores());
    bool is_in_minutes = estimate->seconds >= 90;
    if (estimate->seconds < SHORTEST_ANNOUNCED_SECONDS)
        return;
    monitor_message(session->tree.monitor, FATBIN_MESSAGE_NOTICE,
                    "%" PRIu64 " module%s to compile: roughly %.0f %s on %u core%s, and %s of disk",
                    count, count == 1 ? "" : "s", estimate->seconds / (is_in_minutes ? 60 : 1),
                    is_in_minutes ? "min" : "s", cores, cores == 1 ? "" : "s",
                    size_text(estimate->disk_size).text);
}

bool estimate_window(struct session *session, struct error *error) {
    bool is_dry = session_has_flag(session, FATBIN_DRY_RUN);
    if (!is_dry && !batch_has_jobs_to_run(&session->batch))
        return true;
    /* A real run tells of each window as it comes to it. */
    if (!is_dry || !session->estimate)
        session->estimate = POOL_NEW(session->report_pool, struct fatbin_estimate, 1, error);
    if (!session->estimate || !add_window(session, error))
        return false;
    if (!is_dry)
        announce(session);
    return true;
}
