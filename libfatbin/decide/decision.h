/* What becomes of one module of one file on one GPU. Every command reads this, and only this. */
#ifndef DECIDE_DECISION_H
#define DECIDE_DECISION_H

#include "decide/gpu_file.h"
#include "decide/reasons.h"
#include "rewrite/order.h"

enum route {
    ROUTE_NONE = 0,
    ROUTE_PATCH = 1,
    ROUTE_STORE = 2,
    ROUTE_BOTH = 3, /* Into the file, and into the store for the file's original. */
};

struct decision {
    const struct gpu_file *file;
    const struct fatbin *fatbin;
    const struct verdict *verdict; /* What the module's content alone says. */

    enum fatbin_behaviour today;
    bool is_in_store; /* The cubin that the GPU gets today comes from the store. */
    bool is_in_other_store;
    bool may_pass_unseen; /* The store has or gets its code, but the process may not. */
    struct arch ours;     /* That cubin, if fatpatch made it; else zeros. */
    struct ptxas_version made_with;
    bool is_untrusted; /* That ptxas has a fault, and add-arch would choose another. */

    struct job *job; /* Compiles it; NULL if it needs nothing, or cannot be compiled. */
    enum route route;
    reason_set compile_blockers;
    reason_set patch_blockers;

    enum fatbin_outcome outcome;
    enum fatbin_reason reason; /* The one to tell first. */
    const char *detail;

    bool is_loaded; /* A process may hand it to the driver, and not only to a linker. */
    bool matters;   /* It sets the exit status if it is left. */
};

/* It depends on nothing that a command changes, but for the results of jobs. */
struct decision decide(const struct gpu_file *file, size_t module, size_t gpu);

/* Goes through a file's decisions, module by module. It starts as {file}. */
struct decisions {
    const struct gpu_file *file;
    size_t module; /* These two are of the last that was given. */
    size_t gpu;
    size_t count;
};

bool decisions_next(struct decisions *cursor, struct decision *decision);

/* Whether it has got a cubin by that route, or may still get one. */
static inline bool decision_gains(const struct decision *decision, enum route route) {
    bool is_routed =
        route == ROUTE_PATCH ? decision->route & ROUTE_PATCH : decision->route == route;
    return is_routed && decision->outcome != FATBIN_CANNOT &&
           decision->outcome != FATBIN_ALREADY_SERVED;
}

/* Whether it will fail to load, whatever add-arch does with these options. */
static inline bool decision_is_hopeless(const struct decision *decision) {
    return decision->matters && decision->today == FATBIN_CANNOT_RUN &&
           decision->outcome == FATBIN_CANNOT;
}

/* Whether its new cubin has been written, or would have been but for a dry run. */
bool decision_is_delivered(const struct decision *decision);
/* Whether it lacks something that was asked for, once the command is over. */
bool decision_is_left(const struct decision *decision);
/* As the report has it. */
struct fatbin_verdict decision_report(const struct decision *decision);

bool gpu_file_gains(const struct gpu_file *file, enum route route);
/* Whether all the jobs that it waits for have ended well, or been refused. */
bool gpu_file_is_compiled(const struct gpu_file *file);
/* Lists what it gains by that route. */
bool gpu_file_order(struct pool *pool, const struct gpu_file *file, enum route route,
                    order_list *order, struct error *error);
/* The oldest driver that loads every module on every GPU, before or after its cubins are added. */
unsigned gpu_file_oldest_driver(const struct gpu_file *file, bool has_gained);

#endif
