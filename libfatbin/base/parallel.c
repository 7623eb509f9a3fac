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

static void run_from(struct runner *runner, size_t index) {
    struct loop *loop = runner->loop;
    for (; index < loop->count; index = atomic_fetch_add(&loop->next, 1)) {
        if (!loop->task(loop->context, index, &runner->error)) {
            runner->failed_index = index;
            atomic_store(&loop->failed, true);
        }
        if (atomic_load(&loop->failed))
            return;
    }
}

static void run_tasks(void *context) {
    struct runner *runner = context;
    if (!atomic_load(&runner->loop->failed))
        run_from(runner, atomic_fetch_add(&runner->loop->next, 1));
}

bool parallel_for(size_t count, unsigned threads,
                  bool (*task)(void *context, size_t index, struct error *error), void *context,
                  struct error *error) {
    size_t runner_count = MAX(MIN(count, threads), 1);
    struct pool pool = {0};
    struct runner *runners = POOL_NEW(&pool, struct runner, runner_count, error);
    if (!runners)
        return false;

    struct loop loop = {.count = count, .task = task, .context = context, .next = 1};
    for (size_t i = 0; i < runner_count; i++) {
        runners[i].loop = &loop;
        runners[i].failed_index = SIZE_MAX;
        /* A thread that cannot start only leaves more for the others. */
        if (i > 0)
            runners[i].thread = thread_start(run_tasks, &runners[i], &runners[i].error);
    }
    run_from(&runners[0], 0);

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

struct lookahead {
    size_t count;
    void (*prepare)(void *context, size_t index);
    void *context;
    struct lock *lock; /* Guards the rest. */
    size_t next;
    bool *is_ready;
};

/* Call it with the lock held. False if nothing is left. */
static bool prepare_next(struct lookahead *ahead) {
    if (ahead->next == ahead->count)
        return false;
    size_t index = ahead->next++;
    lock_release(ahead->lock);
    ahead->prepare(ahead->context, index);
    lock_acquire(ahead->lock);
    ahead->is_ready[index] = true;
    lock_notify(ahead->lock);
    return true;
}

static void prepare_all(void *context) {
    struct lookahead *ahead = context;
    lock_acquire(ahead->lock);
    while (prepare_next(ahead))
        continue;
    lock_release(ahead->lock);
}

static void await(struct lookahead *ahead, size_t index) {
    lock_acquire(ahead->lock);
    while (!ahead->is_ready[index]) {
        if (!prepare_next(ahead))
            lock_wait(ahead->lock, 1);
    }
    lock_release(ahead->lock);
}

bool parallel_ahead(size_t count, unsigned threads, void (*prepare)(void *context, size_t index),
                    bool (*use)(void *context, size_t index, struct error *error), void *context,
                    struct error *error) {
    struct pool pool = {0};
    size_t helper_count = MAX(MIN(count, threads), 1) - 1;
    struct thread **helpers = POOL_NEW(&pool, struct thread *, helper_count, error);
    struct lookahead ahead = {count, prepare, context, lock_create(error),
                              .is_ready = POOL_NEW(&pool, bool, count, error)};
    bool goes_on = helpers && ahead.lock && ahead.is_ready;
    if (goes_on) {
        struct error ignored;
        for (size_t i = 0; i < helper_count; i++)
            helpers[i] = thread_start(prepare_all, &ahead, &ignored);
        for (size_t index = 0; goes_on && index < count; index++) {
            await(&ahead, index);
            goes_on = use(context, index, error);
        }
        lock_acquire(ahead.lock);
        ahead.next = count;
        lock_release(ahead.lock);
        for (size_t i = 0; i < helper_count; i++)
            thread_join(helpers[i]);
    }
    lock_destroy(ahead.lock);
    pool_free(&pool);
    return goes_on;
}
