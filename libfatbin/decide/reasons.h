/* What each reason means to a user and for a decision, and what to do about it. */
#ifndef DECIDE_REASONS_H
#define DECIDE_REASONS_H

#include "fatbin.h"

enum reason_trait {
    /* The module is for other GPUs, holds nothing, or is not used. */
    REASON_IS_HARMLESS = 1 << 0,
    /* Nothing cures it, so it is told before any blocker of the whole file. */
    REASON_IS_FINAL = 1 << 1,
    /* The module has no code that this GPU could be given as it is. */
    REASON_LACKS_CODE = 1 << 2,
    /* It keeps a cubin out of the file, but a store serves the module. */
    REASON_STORE_CURES = 1 << 3,
    /* The cure is to install something. */
    REASON_AWAITS_TOOLCHAIN = 1 << 4,
    /* Only a run can tell whether the module is ever handed to the driver. */
    REASON_IS_DOUBTFUL = 1 << 5,
    /* The module is meant for another GPU, or for a linker. */
    REASON_IS_VARIANT = 1 << 6,
};

/* One bit for each reason. */
typedef uint64_t reason_set;

static inline reason_set reason_bit(enum fatbin_reason reason) {
    return (reason_set)1 << reason;
}

bool reason_has(enum fatbin_reason reason, enum reason_trait trait);
bool reasons_all_have(reason_set reasons, enum reason_trait trait);
/* The flags that consent to those of the reasons that a flag can. */
uint64_t reasons_consent(reason_set reasons);
bool reasons_all_take_consent(reason_set reasons);

static inline bool reason_matters(enum fatbin_reason reason) {
    return !reason_has(reason, REASON_IS_HARMLESS);
}

#endif
