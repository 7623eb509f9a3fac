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

struct verdict {
    struct fatbin_verdict report;
    struct entry picked; /* By the driver or for compiling; of a link, the largest member's. */
    unsigned ptx_version;
    unsigned driver;       /* That must load the result; 0 if it is not known. */
    unsigned patch_driver; /* The one that add-arch would go by. */
    struct ptxas_version made_with;
    bool is_own_cubin;   /* `picked` is a cubin that we added, and `made_with` is its ptxas. */
    bool is_dispensable; /* One of NVIDIA's libraries is built for the GPU without this module. */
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

/* What the verdict's job asks of a ptxas. */
static inline struct demand verdict_demand(const struct verdict *verdict) {
    const struct job *job = verdict->job;
    return (struct demand){job->target, verdict->ptx_version, verdict->driver,
                           job->mode == JOB_LINK, job->mode == JOB_MEMBER};
}

/* Whether add-arch would replace a cubin that this ptxas made of the module. */
static inline bool verdict_distrusts(const struct verdict *verdict, struct arch arch,
                                     struct ptxas_version made_with) {
    struct demand demand = {.target = arch, .ptx_version = verdict->ptx_version};
    if (verdict->job)
        demand = verdict_demand(verdict);
    demand.target = arch;
    demand.driver = MAX(verdict->driver, verdict->patch_driver);
    return !demand_trusts(demand, made_with) && demand_wheel(demand);
}

#endif
