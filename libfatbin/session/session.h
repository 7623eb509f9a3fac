/* One run of a command: its options, toolchains, cache and jobs, and the inputs that are open. */
#ifndef SESSION_SESSION_H
#define SESSION_SESSION_H

#include "compile/batch.h"
#include "decide/decision.h"

struct session;
struct trials;

/* How a command changes the files that it writes. */
struct change {
    const char *description; /* For a package's records. */
    bool (*is_due)(const struct gpu_file *file);
    /* Fills the empty draft, checks it, and sets the task's `result_digest`. */
    bool (*write)(struct gpu_file *file, const char *scratch_directory, struct draft *draft,
                  struct error *error);
};

/* What a command is for, and what it does in the course of the walk. Any pointer may be NULL. */
struct purpose {
    const char *name;
    enum aim aim;
    const struct change *change;
    /* Whether it reads this file of an image itself. Any thread may call it. */
    bool (*reads)(const char *name);
    bool (*before_walk)(struct input *input, struct session *session, struct error *error);
    /* For each binary, while its content is still there. */
    bool (*examine)(struct gpu_file *file, struct session *session, struct error *error);
    /* Gives an input its `output`, in place of the usual choice. */
    bool (*choose_output)(struct input *input, struct session *session, struct error *error);
};

/* An input from when it is named or found. It has a `struct input` only while its window lasts. */
struct queued {
    struct source source;
    const char *real_path; /* NULL if it has failed. */
    bool is_directory;
    bool was_opened;
    const struct format *format;
    const struct fatbin_input *report;
};

struct opened {
    struct input input;
    struct queued *queued;
};

struct session {
    struct purpose purpose;
    struct tree tree;
    struct policy policy;
    struct pool pool;
    string_list paths; /* As the user gave them. */
    void *state;       /* The command's own. */

    /* The first failure sticks, and later passes do nothing. */
    bool has_failed;
    struct error error;

    struct toolchains toolchains;
    struct caches caches;
    const char *hold; /* The file that keeps what this run uses in the cache; or NULL. */
    struct batch batch;
    /* The driver of this machine, once it has been asked to try new code. */
    struct trials *trials;
    bool is_unchecked; /* It could not. */
    bool has_compiled;
    bool has_warned_of_fault;
    unsigned warned_driver;

    VECTOR(struct queued *) queue; /* The named inputs, then those found in directories. */
    size_t next_directory;
    size_t next_file;
    size_t opened_count;
    bool takes_duplicates;    /* Two names of one file are two inputs. */
    struct table first_names; /* From real paths to the queue. */
    struct table outputs;
    struct listed listed;
    VECTOR(struct sidecar *) sidecars;

    struct window {
        struct pool pool;
        VECTOR(struct opened *) inputs;
        struct tasks tasks;
    } window;

    bool leaves_garbage;       /* The sync of a whole store frees it, once all roots are done. */
    bool counts_only_findings; /* A module that is left sets no status. */
    struct report *report;
    struct pool *report_pool; /* For public structs, which the report takes as they are. */
    struct table estimated;
    const struct fatbin_cache *cache_facts; /* The rest is in the report's pool. */
    const struct fatbin_table *table;
    struct fatbin_estimate *estimate;
    VECTOR(const struct fatbin_report *) parts;
    const struct fatbin_gpu *gpu_facts;
    const struct fatbin_usage *usage_facts;
    const struct fatbin_fix *fix_facts;
};

static inline struct session *session_of(const struct node *node) {
    return node->input->tree->context;
}

static inline bool session_has_flag(const struct session *session, enum fatbin_flag flag) {
    return tree_has_flag(&session->tree, flag);
}

/* Not so a dry run, or a shard. */
static inline bool session_writes_for_real(const struct session *session) {
    return !session_has_flag(session, FATBIN_DRY_RUN) && !session->tree.options.shard_count;
}

/* Checks the options, and fills in their defaults. The caller has set `purpose`. */
bool session_set_up(struct session *session, const char *const *paths,
                    const struct fatbin_options *options, struct error *error);
/* Has the plans be for the GPUs that were named, and fails if there are none. */
bool session_require_gpus(struct session *session, struct error *error);
/* Keeps the entries that the run uses from now on in the cache, unless it is a dry run. */
void session_hold_cache(struct session *session);
/* Adds the run's counts to the cache's, and brings that within its limit. */
void session_release_cache(struct session *session);
/* Finds the results of the submitted jobs in the cache. */
bool session_look_up(struct session *session, struct error *error);
/* After that, runs the others. */
bool session_compile(struct session *session, struct interlude interlude, struct error *error);

#endif
