#include "compile/scheduler.h"

#include "base/monitor.h"
#include "base/scratch.h"
#include "base/system.h"
#include "base/thread.h"
#include "compile/costs.h"
#include "compile/link.h"
#include "compile/pace.h"
#include "compile/ptxas.h"
#include "compile/split.h"

#include <inttypes.h>

#define TICK_SECONDS 0.1
#define INTERLUDE_SECONDS 2.0
/* The sample of short jobs that a long run starts with takes a twentieth of one core's work. */
#define SAMPLE_SHARE 0.05
#define SAMPLE_JOBS 20
#define SHORTEST_SAMPLED_SECONDS 60.0

struct ticket {
    struct job *job; /* The workers' copy of `callers`, which only the caller's thread touches. */
    struct job *callers;
    bool is_done;
    bool taken;
    bool alone; /* It ran out of memory beside others. */
    bool broke_before;
};

struct worker {
    struct scheduler *scheduler;
    struct thread *thread;
    const char *directory;
    struct ticket *ticket;
    unsigned threads;
    double spent; /* Seconds of one core. */
    uint64_t resident;
    uint64_t peak;
    bool had_company;
};

/* The lock guards all but the first three fields. */
struct scheduler {
    struct spool *spool;
    struct schedule_limits limits;
    struct lock *lock;
    unsigned cores; /* There are fewer workers where there are fewer tickets. */
    uint64_t budget;
    VECTOR(struct ticket) tickets;
    size_t first_untaken;
    struct worker *workers;
    size_t done;
    bool stopping;
    struct pace pace;
    struct interlude interlude;
    double charged_until;
};

/* With split jobs there can be more threads than cores, which then all run slower. */
static void charge_time(struct scheduler *scheduler) {
    double wanted = 0;
    for (unsigned i = 0; i < scheduler->limits.workers; i++)
        wanted += scheduler->workers[i].ticket ? split_speed(scheduler->workers[i].threads) : 0;
    double now = system_seconds();
    double share =
        (now - scheduler->charged_until) * scheduler->cores / MAX(wanted, scheduler->cores);
    scheduler->charged_until = now;
    for (unsigned i = 0; i < scheduler->limits.workers; i++) {
        struct worker *worker = &scheduler->workers[i];
        worker->spent += worker->ticket ? share * split_speed(worker->threads) : 0;
    }
}

/* Enough that it ends well before the rest, though it may take longer than expected. */
static unsigned choose_threads(const struct scheduler *scheduler, const struct ticket *ticket) {
    if (!ticket->job->is_split)
        return 1;
    double rest =
        (scheduler->pace.all.guessed - scheduler->pace.all.guessed_done) / scheduler->cores;
    unsigned threads = SPLIT_FEWEST_THREADS;
    while (!ticket->alone && threads < MIN(scheduler->cores, SPLIT_MOST_THREADS) &&
           ticket->job->expected.seconds / split_speed(threads) > rest / 4)
        threads++;
    return threads;
}

static struct ticket *next_ticket(struct scheduler *scheduler) {
    uint64_t reserved = 0;
    for (unsigned i = 0; i < scheduler->limits.workers; i++) {
        const struct worker *worker = &scheduler->workers[i];
        if (worker->ticket && worker->ticket->alone)
            return NULL;
        if (worker->ticket)
            reserved += MAX(worker->resident, worker->ticket->job->expected.memory);
    }
    struct ticket *waiting_alone = NULL;
    for (size_t i = scheduler->first_untaken; i < scheduler->tickets.count; i++) {
        struct ticket *ticket = &scheduler->tickets.items[i];
        if (ticket->taken)
            scheduler->first_untaken += i == scheduler->first_untaken;
        else if (ticket->alone)
            waiting_alone = ticket;
        else if (!reserved || reserved + ticket->job->expected.memory <= scheduler->budget)
            return ticket;
    }
    return reserved ? NULL : waiting_alone;
}

static bool take_ticket(struct worker *worker) {
    struct scheduler *scheduler = worker->scheduler;
    struct ticket *ticket = NULL;
    lock_acquire(scheduler->lock);
    while (!scheduler->stopping && scheduler->done < scheduler->tickets.count &&
           !(ticket = next_ticket(scheduler)))
        lock_wait(scheduler->lock, 1);
    if (ticket) {
        charge_time(scheduler);
        ticket->taken = true;
        worker->ticket = ticket;
        worker->threads = choose_threads(scheduler, ticket);
        worker->spent = 0;
        worker->resident = worker->peak = 0;
        worker->had_company = false;
    }
    lock_release(scheduler->lock);
    return worker->ticket != NULL;
}

static void return_ticket(struct worker *worker) {
    struct scheduler *scheduler = worker->scheduler;
    struct ticket *ticket = worker->ticket;
    lock_acquire(scheduler->lock);
    charge_time(scheduler);
    if (ticket->job->result.state == JOB_WAITING) {
        ticket->taken = false;
        scheduler->first_untaken =
            MIN(scheduler->first_untaken, (size_t)(ticket - scheduler->tickets.items));
    } else {
        ticket->is_done = true;
        scheduler->done++;
        pace_finish_job(&scheduler->pace, ticket->job->rank, ticket->job->expected.seconds,
                        worker->spent);
    }
    worker->ticket = NULL;
    lock_notify(scheduler->lock);
    lock_release(scheduler->lock);
}

/* Over budget, the largest job gives way. */
static bool watch_memory(void *context, uint64_t resident) {
    struct worker *self = context;
    struct scheduler *scheduler = self->scheduler;
    lock_acquire(scheduler->lock);
    self->resident = resident;
    self->peak = MAX(self->peak, resident);
    uint64_t others = 0;
    bool largest = true;
    for (unsigned i = 0; i < scheduler->limits.workers; i++) {
        const struct worker *other = &scheduler->workers[i];
        if (other != self && other->ticket) {
            others += other->resident;
            largest &= other->resident <= resident;
        }
    }
    self->had_company = others > 0;
    bool gives_way = largest && resident + others > scheduler->budget &&
                     (self->had_company || scheduler->limits.max_memory);
    bool goes_on = !scheduler->stopping && !gives_way;
    lock_release(scheduler->lock);
    return goes_on;
}

#define REMEDY(job, text) ((job)->is_split ? "give --split-compile=1, or " text : (text))

/* Leaves the job waiting where it deserves another try. */
static bool judge(struct worker *worker, const struct attempt *attempt, struct error *error) {
    struct scheduler *scheduler = worker->scheduler;
    struct ticket *ticket = worker->ticket;
    const struct ptxas *ptxas = ticket->job->ptxas;
    const char *tool = ticket->job->mode == JOB_LINK ? ptxas->linker.program : ptxas->path;
    bool for_memory = attempt->end == ATTEMPT_STOPPED || attempt->end == ATTEMPT_OUT_OF_MEMORY;
    bool could_take_less = worker->had_company || worker->threads > SPLIT_FEWEST_THREADS;
    if (attempt->end == ATTEMPT_SUCCEEDED) {
        lock_acquire(scheduler->lock);
        charge_time(scheduler);
        struct cost cost = {worker->spent, worker->peak};
        lock_release(scheduler->lock);
        costs_remember(&scheduler->spool->caches, ticket->job, cost);
        spool_keep_cubin(scheduler->spool, ticket->job, attempt);
    } else if (attempt->end == ATTEMPT_REFUSED) {
        spool_keep_refusal(scheduler->spool, ticket->job, attempt->message);
    } else if (attempt->end == ATTEMPT_STOPPED && !could_take_less) {
        return FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN, REMEDY(ticket->job, "raise --max-memory"),
                         "%s needs more than %" PRIu64 " MiB for it", tool,
                         scheduler->budget / MIB);
    } else if (for_memory && ticket->alone) {
        return FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN,
                         REMEDY(ticket->job, "use a machine with more memory"),
                         "%s %s, even when run alone", tool, attempt->message);
    } else if (!for_memory && ticket->broke_before) {
        return FAIL_WITH(error, FATBIN_ERROR_TOOLCHAIN,
                         REMEDY(ticket->job, "try another version with --ptxas"), "%s %s, twice",
                         tool, attempt->message);
    } else {
        lock_acquire(scheduler->lock);
        ticket->alone |= for_memory;
        ticket->broke_before |= !for_memory;
        lock_release(scheduler->lock);
    }
    return true;
}

static bool run_tool(struct pool *pool, struct worker *worker, struct attempt *attempt,
                     struct error *error) {
    struct spool *spool = worker->scheduler->spool;
    const struct job *job = worker->ticket->job;
    struct process_request request = {
        .directory = worker->directory,
        .timeout_seconds = worker->scheduler->limits.timeout_seconds,
        .watch = watch_memory,
        .context = worker,
    };
    if (job->mode == JOB_LINK)
        return link_run(pool, job, spool, request, attempt, error);
    spool_claim_heap(spool, job);
    bool prepared = ptxas_prepare(job, worker->directory, error);
    spool_release_heap(spool, job);
    return prepared && ptxas_run(pool, job, worker->threads, request, attempt, error);
}

static void attempt_ticket(struct worker *worker) {
    struct spool *spool = worker->scheduler->spool;
    struct job *job = worker->ticket->job;
    /* Another run that shares the cache may have got there first. */
    spool_try_cache(spool, job);
    if (job->result.state != JOB_WAITING)
        return;

    struct error error;
    struct pool pool = {0};
    struct attempt attempt;
    if (!run_tool(&pool, worker, &attempt, &error) || !judge(worker, &attempt, &error))
        spool_keep_failure(spool, job, &error);
    pool_free(&pool);
}

static void work(void *context) {
    struct worker *worker = context;
    while (take_ticket(worker)) {
        attempt_ticket(worker);
        return_ticket(worker);
    }
}

static struct fatbin_progress measure_progress(const struct scheduler *scheduler) {
    double left = pace_seconds_left(&scheduler->pace);
    double spent = scheduler->pace.all.spent;
    double longest = 0;
    const struct job *first = NULL;
    for (unsigned i = 0; i < scheduler->limits.workers; i++) {
        const struct worker *worker = &scheduler->workers[i];
        if (!worker->ticket)
            continue;
        const struct job *job = worker->ticket->job;
        double expected = job->expected.seconds * pace_factor(&scheduler->pace, job->rank);
        double used = MIN(worker->spent, expected);
        left -= used;
        spent += worker->spent;
        longest = MAX(longest, (expected - used) / split_speed(worker->threads));
        first = first && first->rank <= job->rank ? first : job;
    }
    left = scheduler->done < scheduler->tickets.count ? MAX(left, 0) : 0;
    return (struct fatbin_progress){
        .phase = FATBIN_PHASE_COMPILING,
        .path = first ? first->label : NULL,
        .done = scheduler->done,
        .total = scheduler->tickets.count,
        .fraction = left > 0 ? spent / (spent + left) : 1,
        .seconds_left = MAX(left / scheduler->cores, longest),
    };
}

static void hand_over_results(struct scheduler *scheduler) {
    lock_acquire(scheduler->lock);
    FOR_EACH (ticket, &scheduler->tickets) {
        if (ticket->is_done)
            ticket->callers->result = ticket->job->result;
    }
    lock_release(scheduler->lock);
}

static bool supervise(struct scheduler *scheduler, const struct fatbin_callbacks *monitor,
                      struct error *error) {
    const struct interlude *interlude = &scheduler->interlude;
    double last_interlude = system_seconds();
    for (bool first = true;; first = false) {
        lock_acquire(scheduler->lock);
        if (!first && scheduler->done < scheduler->tickets.count)
            lock_wait(scheduler->lock, TICK_SECONDS);
        charge_time(scheduler);
        struct fatbin_progress progress = measure_progress(scheduler);
        lock_release(scheduler->lock);
        monitor_progress(monitor, progress);
        if (!monitor_continue(monitor, error))
            return false;
        if (progress.done == progress.total)
            return true;
        if (!interlude->act || system_seconds() < last_interlude + INTERLUDE_SECONDS)
            continue;
        hand_over_results(scheduler);
        if (!interlude->act(interlude->context, error))
            return false;
        last_interlude = system_seconds();
    }
}

static bool start_workers(struct scheduler *scheduler, struct pool *pool, const char *scratch,
                          struct error *error) {
    for (unsigned i = 0; i < scheduler->limits.workers; i++) {
        struct worker *worker = &scheduler->workers[i];
        worker->scheduler = scheduler;
        worker->directory = pool_format(pool, error, "%s/%u", scratch, i);
        if (!worker->directory || !directory_create(worker->directory, error) ||
            !(worker->thread = thread_start(work, worker, error)))
            return false;
    }
    return true;
}

static int compare_turns(const void *first, const void *second) {
    const struct ticket *a = first;
    const struct ticket *b = second;
    if (a->job->rank != b->job->rank)
        return COMPARE(a->job->rank, b->job->rank);
    return COMPARE(b->job->expected.seconds, a->job->expected.seconds);
}

/* The longest jobs tell this machine's pace only when they end, so one worker starts on short ones.
 */
static void put_sample_first(struct scheduler *scheduler) {
    double each_core = scheduler->pace.all.guessed / scheduler->cores;
    struct ticket *tickets = scheduler->tickets.items;
    size_t place = scheduler->cores - 1;
    size_t first = place;
    while (first < scheduler->tickets.count &&
           tickets[first].job->expected.seconds > each_core * SAMPLE_SHARE / SAMPLE_JOBS)
        first++;
    if (each_core < SHORTEST_SAMPLED_SECONDS || first + SAMPLE_JOBS > scheduler->tickets.count)
        return;
    struct ticket sample[SAMPLE_JOBS];
    memcpy(sample, tickets + first, sizeof sample);
    memmove(tickets + place + SAMPLE_JOBS, tickets + place, (first - place) * sizeof *tickets);
    memcpy(tickets + place, sample, sizeof sample);
}

static bool list_tickets(struct scheduler *scheduler, struct pool *pool, const job_list *jobs,
                         struct error *error) {
    FOR_EACH (job, jobs) {
        if ((*job)->result.state != JOB_WAITING || (*job)->sibling)
            continue;
        struct ticket ticket = {POOL_NEW(pool, struct job, 1, error), .callers = *job};
        if (!ticket.job || !VECTOR_PUSH(pool, error, &scheduler->tickets, ticket) ||
            !pace_add_job(pool, &scheduler->pace, (*job)->rank, (*job)->expected.seconds, error))
            return false;
        *ticket.job = **job;
    }
    VECTOR_SORT(&scheduler->tickets, compare_turns);
    put_sample_first(scheduler);
    return true;
}

static bool run_tickets(struct scheduler *scheduler, struct pool *pool,
                        const struct fatbin_callbacks *monitor, struct error *error) {
    struct schedule_limits *limits = &scheduler->limits;
    limits->workers = (unsigned)MIN(limits->workers, scheduler->tickets.count);
    scheduler->budget =
        limits->max_memory ? limits->max_memory : system_available_memory() / 10 * 9;
    scheduler->workers = POOL_NEW(pool, struct worker, limits->workers, error);
    struct scratch scratch;
    if (!scheduler->workers || !scratch_create(pool, &scratch, error))
        return false;
    bool finished =
        start_workers(scheduler, pool, scratch.path, error) && supervise(scheduler, monitor, error);

    lock_acquire(scheduler->lock);
    scheduler->stopping = true;
    lock_notify(scheduler->lock);
    lock_release(scheduler->lock);
    for (unsigned i = 0; i < limits->workers; i++)
        thread_join(scheduler->workers[i].thread);
    hand_over_results(scheduler);
    scratch_remove(&scratch);
    return finished;
}

bool scheduler_run(const job_list *jobs, struct spool *spool, struct schedule_limits limits,
                   struct interlude interlude, const struct fatbin_callbacks *monitor,
                   struct error *error) {
    struct pool pool = {0};
    struct scheduler scheduler = {.spool = spool,
                                  .limits = limits,
                                  .lock = lock_create(error),
                                  .cores = limits.workers,
                                  .interlude = interlude};
    bool finished = scheduler.lock && list_tickets(&scheduler, &pool, jobs, error) &&
                    (!scheduler.tickets.count || run_tickets(&scheduler, &pool, monitor, error));
    lock_destroy(scheduler.lock);
    pool_free(&pool);
    return finished;
}
