/* One compilation or device link: what goes in, and what came of it. */
#ifndef COMPILE_JOB_H
#define COMPILE_JOB_H

#include "compile/choice.h"
#include "fatbin/cubin.h"

enum job_state {
    JOB_WAITING,
    JOB_COMPILED,
    JOB_CACHED,
    JOB_REFUSED, /* The tool found fault with its input. */
    JOB_FAILED,  /* Something else went wrong. */
};

struct job_result {
    enum job_state state;
    enum fatbin_status status; /* If failed. */
    const char *remedy;        /* If failed. */
    const char *message;       /* If refused or failed. */
    struct cubin cubin;
    struct span stored; /* Where the batch keeps the compressed cubin. */
};

enum job_mode {
    JOB_WHOLE,
    JOB_MEMBER, /* Gives a relocatable cubin, for our link or the program's. */
    JOB_LINK,
};

/* What one run of the tool takes. */
struct cost {
    double seconds;
    uint64_t memory;
};

struct link_input {
    struct job *job;    /* Compiles the member; NULL if it has a cubin that fits. */
    struct entry entry; /* That cubin, or the PTX. */
};

struct job {
    enum job_mode mode;
    bool is_split;          /* By default: its last option is one whose count may be lowered. */
    struct entry ptx;       /* A link has only its members' flags here, and their size in all. */
    struct arch ptx_target; /* Replaces that of the PTX's text, unless its number is 0. */
    VECTOR(struct link_input) inputs; /* Of a link. */
    struct arch target;
    string_list options;
    const struct ptxas *ptxas;
    bool is_submitted;             /* It is in a batch. */
    const struct choice *no_ptxas; /* Says why, if none suits the job. */
    unsigned rank;                 /* The lower ones start first. */
    const char *label;             /* Its file's name, for the progress; may be NULL. */

    struct digest key;
    struct digest masked_key; /* Other builds of its source share it. With no tokens it is `key`. */
    const char *tokens;       /* Those that were masked, joined; NULL if none. */
    struct cost expected;     /* It is looked up with the key. */
    struct job *sibling;      /* Of another build. Its cubin is to be renamed for this job. */

    struct job_result result;
    bool is_renamed;     /* The result is its sibling's. */
    bool was_tried;      /* On this machine's driver, if that can judge it. */
    const char *refusal; /* The driver's error, if it did not load the result. */
};

typedef VECTOR(struct job *) job_list;

/* The list is sorted by keys. */
static inline bool job_repeats_previous(const job_list *jobs, struct job *const *job) {
    return job > jobs->items && digest_is(job[-1]->key, digest_bytes(&(*job)->key));
}

static inline bool job_has_cubin(const struct job *job) {
    return job->result.state == JOB_COMPILED || job->result.state == JOB_CACHED;
}

static inline bool job_fail(const struct job *job, struct error *error) {
    return FAIL_WITH(error, job->result.status, job->result.remedy, "%s", job->result.message);
}

/* An input that is overwritten during the run must not put its code under another's key. */
static inline bool job_check_key(const struct job *job, struct digest now, struct error *error) {
    return digest_is(now, digest_bytes(&job->key)) ||
           FAIL_WITH(error, FATBIN_ERROR_SYSTEM, "run again",
                     "something else changed it meanwhile");
}

/* Code that needs its suffix keeps it; and ptxas takes `a` only for `a`. */
static inline struct arch target_for_ptx(struct arch wanted, struct arch ptx) {
    bool keeps_own = ptx.suffix == 'a' || !wanted.suffix;
    return (struct arch){wanted.number, (keeps_own ? ptx : wanted).suffix};
}

/* What ptxas takes on one core, roughly, going by TensorFlow's modules. */
static inline double guess_compile_seconds(uint64_t ptx_size) {
    return 0.015 + 3.4e-6 * (double)ptx_size;
}

#endif
