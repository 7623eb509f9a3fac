/* What the doctor hands to a caller that carries its cures out. */
#ifndef DOCTOR_PRESCRIPTION_H
#define DOCTOR_PRESCRIPTION_H

#include "compile/demand.h"
#include "decide/setting.h"

/* A setting that cures a finding. */
struct prescription {
    const char *finding; /* Its name. */
    struct setting setting;
    /* If its target is not 0, a ptxas that meets it is to lie in DIRECTORY/bin, and the setting's
     * value has PRESCRIBED_DIRECTORY in the place of that. */
    struct demand demand;
    const char *ptxas; /* One that the environment can see and that meets it; or NULL. */
};

#define PRESCRIBED_DIRECTORY "{ptxas}"

struct prescriptions {
    struct pool *pool;
    VECTOR(struct prescription) list;
};

#endif
