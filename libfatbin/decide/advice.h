/* From decisions to the commands that cure the most. Every command shows the same ones. */
#ifndef DECIDE_ADVICE_H
#define DECIDE_ADVICE_H

#include "decide/decision.h"

/* The flags that add-arch lacks to serve one module. */
struct cure {
    bool exists;
    uint64_t flags;    /* With the fewest risks. */
    uint64_t consents; /* For a patch at a risk; 0 if that needs none, or cannot be had. */
};

struct cure cure_of(const struct decision *decision);

/* Whether add-arch serves it with no consent to a risk or to a licence. */
static inline bool cure_is_safe(struct cure cure) {
    return cure.exists && !(cure.flags & ~(uint64_t)FATBIN_SIDECAR);
}

/* Each level of consent has one command, which also does what the safe one does. */
struct advice {
    bool has_safe;
    uint64_t safe_flags;
    uint64_t nvidia_flags; /* 0 where NVIDIA's libraries need nothing. */
    uint64_t risky_flags;  /* 0 where no consent helps. */
};

#define ALL_GPUS SIZE_MAX

/* For one of the GPUs, or for ALL_GPUS. */
struct advice advice_for(const struct input *input, size_t gpu);

/* The words of add-arch for the input, with the options that were given and these flags. `driver`
 * may be 0 for the one that was given. They end with NULL, and lie in the input's pool. */
const char *const *advice_command(struct input *input, const char *gpus, uint64_t flags,
                                  unsigned driver, struct error *error);

#define PURPOSE_FOR_NVIDIAS                                                                        \
    "to serve NVIDIA's libraries too from a sidecar store, if your licence from NVIDIA allows it"

/* Gives the input its next steps. After add-arch, the command that was just run is not among them.
 */
bool advice_add_steps(struct input *input, const struct policy *policy, struct error *error);

#endif
