#include "base/parallel.h"

#include "base/monitor.h"
#include "base/pool.h"
#include "base/thread.h"

#include <stdatomic.h>

struct loop {
    size_t count;
    bool (*task)(void *context, size_t index, struct error *error);
    void *context;
    atomic_size_t next;
    atomic_bool failed;
};

struct runner {
    struct loop *loop;
    struct thread *thread;
    size_t failed_index;
    struct error error;
};

static void run_tasks(void *context) {
    struct runner *runner = context;
    struct loop *loop = runner->loop;
    while (!atomic_load(&loop->failed)) {
        size_t index = atomic_fetch_add(&loop->next, 1);
        if (index >= loop->count)
            return;
        if (!loop->task(loop->context, index, &runner->error)) {
            runner->failed_index = index;
            atomic_store(&loop->failed, true);
        }
    }
}

bool parallel_for(size_t count, unsigned threads,
                  bool (*task)(void *context, size_t index, struct error *error), void *context,
                  struct error *error) {
    size_t runner_count = MAX(MIN(count, threads), 1);
    struct pool pool = {0};
    struct runner *runners = POOL_NEW(&pool, struct runner, runner_count, error);
    if (!runners)
        return false;

    struct loop loop = {.count = count, .task = task, .context = context};
    for (size_t i = 0; i < runner_count; i++) {
        runners[i].loop = &loop;
        runners[i].failed_index = SIZE_MAX;
        /* A thread that cannot start only leaves more for the others. */
        if (i > 0)
            runners[i].thread = thread_start(run_tasks, &runners[i], &runners[i].error);
    }
    run_tasks(&runners[0]);

    size_t failed_index = SIZE_MAX;
    for (size_t i = 0; i < runner_count; i++) {
        thread_join(runners[i].thread);
        if (runners[i].failed_index < failed_index) {
            failed_index = runners[i].failed_index;
            *error = runners[i].error;
        }
    }
    pool_free(&pool);
    return failed_index == SIZE_MAX;
}

struct slice {
    bool (*task)(void *context, size_t index, struct error *error);
    void *context;
    size_t start;
};

static bool run_in_slice(void *context, size_t index, struct error *error) {
    const struct slice *slice = context;
    return slice->task(slice->context, slice->start + index, error);
}

bool parallel_for_monitored(size_t count, unsigned threads,
                            bool (*task)(void *context, size_t index, struct error *error),
                            void *context, const struct fatbin_callbacks *monitor,
                            struct error *error) {
    const size_t slice_size = 512;
    for (struct slice slice = {task, context, 0}; slice.start < count; slice.start += slice_size) {
        if (!monitor_continue(monitor, error) ||
            !parallel_for(MIN(slice_size, count - slice.start), threads, run_in_slice, &slice,
                          error))
            return false;
    }
    return true;
}
