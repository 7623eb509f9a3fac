#include "commands/trials.h"

#include "base/text.h"
#include "commands/driver.h"
#include "rewrite/apply.h"

/* The driver's start and one batch take seconds, so this is a GPU that does not answer. */
#define TIMEOUT_SECONDS 120

enum {
    ROUND_SIZE = 256 << 20,
};

struct trials {
    struct driver driver;
    unsigned version; /* 0 if this machine has no driver. */
    bool is_open;
};

struct subject {
    struct trial trial;
    struct job *job;
};

struct round {
    struct pool pool;
    VECTOR(struct subject) subjects;
    uint64_t size;
};

/* A check that cannot be made must not stop a good patch. */
static bool give_up(struct session *session, const struct error *fault, struct error *error) {
    if (fault && fault->status == FATBIN_ERROR_CANCELLED) {
        *error = *fault;
        return false;
    }
    session->is_unchecked = true;
    session->trials->is_open = false;
    return true;
}

/* The driver is started only where its kernel module is loaded. */
static bool open_driver(struct session *session, struct error *error) {
    struct trials *trials = session->trials = POOL_NEW(&session->pool, struct trials, 1, error);
    struct error fault;
    if (!trials)
        return false;
    trials->version = driver_of_this_machine(&session->pool);
    trials->driver = (struct driver){session->tree.monitor, .timeout_seconds = TIMEOUT_SECONDS};
    if (!trials->version)
        return true;
    trials->is_open = driver_open(&session->pool, &trials->driver, &fault);
    return trials->is_open || give_up(session, &fault, error);
}

static bool make_fatbin(struct pool *pool, const struct bytes *parts, size_t count,
                        struct bytes *fatbin, struct error *error) {
    struct buffer whole = {.pool = pool, .error = error};
    buffer_append(&whole, bytes_of((uint8_t[FATBIN_HEADER_SIZE]){0}, FATBIN_HEADER_SIZE));
    for (size_t i = 0; i < count; i++)
        buffer_append(&whole, parts[i]);
    buffer_pad(&whole, FATBIN_ALIGNMENT);
    if (whole.failed)
        return false;
    fatbin_build_header(whole.content.items, whole.content.count - FATBIN_HEADER_SIZE);
    *fatbin = buffer_bytes(&whole);
    return true;
}

/* Every driver takes this PTX, so if it fails, the GPU or our way of asking is at fault. */
static bool load_control(struct pool *pool, const struct trials *trials, struct error *error) {
    /* As one constant, it would be a module that fatpatch finds in its own program. */
    const char *control = pool_format(pool, error, ".version 6.0\n%s",
                                      ".target sm_30\n.address_size 64\n"
                                      ".visible .entry control()\n{\nret;\n}\n");
    if (!control)
        return false;
    size_t size = strlen(control) + 1;
    struct entry entry = {
        .kind = ENTRY_PTX,
        .arch.number = 30,
        .major_version = 6,
        .flags = ENTRY_64_BIT,
        .payload = bytes_of(control, size),
        .plain_size = size,
    };
    struct buffer header = {.pool = pool, .error = error};
    struct trial trial = {0};
    entry_build_header(&header, &entry);
    const struct bytes parts[] = {buffer_bytes(&header), entry.payload};
    if (header.failed || !make_fatbin(pool, parts, COUNT_OF(parts), &trial.fatbin, error) ||
        !driver_try(pool, &trials->driver, true, (struct trial *[]){&trial}, 1, error))
        return false;
    return trial.result == FATBIN_LOADED ||
           FAIL(error, FATBIN_ERROR_SYSTEM, "the control is refused");
}

/* These statuses say that the image is at fault, and not the GPU's memory or state. */
static bool is_refusal(const struct trial *trial) {
    static const char *const statuses[] = {"(200)", "(209)", "(300)"};
    for (size_t i = 0; trial->error && i < COUNT_OF(statuses); i++) {
        if (text_ends_with(trial->error, statuses[i]))
            return true;
    }
    return trial->result == FATBIN_CRASHED && trial->error && strstr(trial->error, "crashed");
}

static bool try_round(struct session *session, struct round *round, struct error *error) {
    VECTOR(struct trial *) all = {0};
    FOR_EACH (subject, &round->subjects) {
        if (!VECTOR_PUSH(&round->pool, error, &all, &subject->trial))
            return false;
    }
    if (!driver_try(&round->pool, &session->trials->driver, false, all.items, all.count, error))
        return false;
    bool has_refusal = false;
    FOR_EACH (subject, &round->subjects)
        has_refusal |= is_refusal(&subject->trial);
    if (has_refusal && !load_control(&round->pool, session->trials, error))
        return false;
    FOR_EACH (subject, &round->subjects) {
        const struct trial *trial = &subject->trial;
        session->is_unchecked |= trial->result != FATBIN_LOADED && !is_refusal(trial);
        if (!is_refusal(trial))
            continue;
        subject->job->refusal =
            pool_copy(&session->window.pool, bytes_of_text(trial->error), error);
        if (!subject->job->refusal)
            return false;
    }
    return true;
}

static bool end_round(struct session *session, struct round *round, struct error *error) {
    struct error fault;
    bool tried = !round->subjects.count || try_round(session, round, &fault);
    pool_free(&round->pool);
    *round = (struct round){0};
    return tried || give_up(session, &fault, error);
}

/* Code for a later driver is meant for other machines, and only a linker takes relocatable code. */
static bool can_judge(const struct trials *trials, const struct job *job) {
    return trials->is_open && job->mode != JOB_MEMBER &&
           arch_sass_runs_on(job->target, trials->driver.gpu) &&
           driver_for_cuda(job->ptxas->version.major) <= trials->version;
}

static bool add_subject(struct session *session, struct round *round, struct job *job,
                        struct error *error) {
    struct subject subject = {.job = job};
    struct added_entry entry;
    if (!patch_make_entry(&round->pool, &session->batch.spool, job, &entry, error) ||
        !make_fatbin(&round->pool, entry.parts, COUNT_OF(entry.parts), &subject.trial.fatbin,
                     error))
        return false;
    round->size += subject.trial.fatbin.size;
    return VECTOR_PUSH(&round->pool, error, &round->subjects, subject) &&
           (round->size < ROUND_SIZE || end_round(session, round, error));
}

/* Those of one key follow each other. */
static bool try_jobs(struct session *session, const job_list *jobs, struct error *error) {
    struct round round = {0};
    bool tried = true;
    FOR_EACH (each, jobs) {
        struct job *job = *each;
        if (!tried || !job_has_cubin(job) || job->was_tried || job_repeats_previous(jobs, each))
            continue;
        job->was_tried = true;
        tried = session->trials || open_driver(session, error);
        if (tried && can_judge(session->trials, job))
            tried = add_subject(session, &round, job, error);
    }
    tried = tried && end_round(session, &round, error);
    pool_free(&round.pool);
    FOR_EACH (job, jobs) {
        if (job_repeats_previous(jobs, job))
            (*job)->refusal = job[-1]->refusal;
    }
    return tried;
}

bool trials_run(struct session *session, struct error *error) {
    return !session_writes_for_real(session) || (try_jobs(session, &session->batch.jobs, error) &&
                                                 try_jobs(session, &session->batch.links, error));
}
