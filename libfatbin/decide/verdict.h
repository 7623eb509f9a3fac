/* What a plan is made of: for each module and GPU, what the module's content alone says. */
#ifndef DECIDE_VERDICT_H
#define DECIDE_VERDICT_H

#include "compile/demand.h"
#include "compile/job.h"
#include "decide/reasons.h"
#include "rewrite/binary.h"
#include "usage/usage.h"

#include <inttypes.h>

#define FAIL_IN_MODULE(error, object, fatbin)                                                      \
    FAIL_IN(error, "the module at offset %#" PRIx64, object_offset_of(object, (fatbin)->bytes))

/* The driver compiles so much PTX in about a quarter of a second. */
#define SLIGHT_PTX_SIZE (64 * KIB)

struct verdict {
    struct fatbin_verdict report;
    struct entry picked; /* By the driver or for compiling; of a link, the largest member's. */
    unsigned ptx_version;
    unsigned driver;       /* That must load the result; 0 if it is not known. */
    unsigned patch_driver; /* The one that add-arch would go by. */
    fault_set avoided;     /* As in a demand. */
    struct ptxas_version made_with;
    bool is_own_cubin;   /* `picked` is a cubin that we added, and `made_with` is its ptxas. */
    bool is_dispensable; /* It is NVIDIA's, and its library runs, or hardly waits, without it. */
    struct job *job;     /* Serves this GPU. Earlier GPUs of the module may share it. */
};

struct module {
    const struct fatbin *fatbin;
    struct verdict *verdicts; /* One for each target. */
    bool is_unused;
};

/* What the user asked for. */
struct plan_request {
    const arch_list *targets;
    const arch_list *with_ptx; /* May be NULL. Targets for which a module must also hold PTX. */
    const struct usage *usage; /* May be NULL. */
    unsigned driver;           /* The oldest that must load the file; 0 for any. */
    unsigned patch_driver;     /* The one that add-arch would go by. */
    bool driver_is_assumed; /* It is this machine's, and so says nothing of a GPU that it lacks. */
    bool finds_empty_kernels;
    bool allow_retarget;
    bool allow_lowering;
    bool takes_any_ptxas;
    bool only_read;     /* It will not be changed, so its PTX need not be read. */
    bool only_planned;  /* This run will not write it. */
    bool nvidias;       /* The file is one of NVIDIA's own libraries. */
    bool with_unloaded; /* Treat fatbins that are never loaded on their own as modules too. */
};

/* A zeroed plan is empty. */
struct plan {
    struct pool pool;
    const arch_list *targets;
    VECTOR(struct module) modules;
};

/* What add-arch asks of a ptxas for a cubin of the module. */
static inline struct demand verdict_demand_for(const struct verdict *verdict, struct arch arch) {
    enum job_mode mode = verdict->job ? verdict->job->mode : JOB_WHOLE;
    return (struct demand){arch,
                           verdict->ptx_version,
                           MAX(verdict->driver, verdict->patch_driver),
                           mode == JOB_LINK,
                           mode == JOB_MEMBER,
                           .avoided = verdict->avoided};
}

static inline struct demand verdict_demand(const struct verdict *verdict) {
    return verdict_demand_for(verdict, verdict->job->target);
}

/* Whether add-arch would have made no cubin of the module with this ptxas. */
static inline bool verdict_distrusts(const struct verdict *verdict, struct arch arch,
                                     struct ptxas_version made_with) {
    struct demand demand = verdict_demand_for(verdict, arch);
    return !demand_trusts(demand, made_with) && (demand_wheel(demand) || demand_way_out(demand));
}

#endif
