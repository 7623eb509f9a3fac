/* Which releases of ptxas may compile a module, and which of those to install.
 * docs/internals/compilers.md gives the rules and their reasons. */
#ifndef COMPILE_DEMAND_H
#define COMPILE_DEMAND_H

#include "fatbin/faults.h"

struct demand {
    struct arch target;
    unsigned ptx_version;  /* 0 for any. */
    unsigned driver;       /* That must load the result; 0 if it is not known. */
    bool links;            /* The ptxas must have a linker. */
    bool is_relocatable;   /* The program's own linker will read the result. */
    bool is_for_framework; /* It is to compile what a framework generates, and not a module. */
    fault_set avoided;     /* The PTX has been read, and cannot meet these. */
};

/* A release that pip can install. */
struct ptxas_wheel {
    struct ptxas_version version;
    unsigned newest_ptx;
    unsigned first_gpu;
    unsigned last_gpu;
    const char *name;        /* Of its directory among the user's releases. */
    const char *requirement; /* For pip. */
    const char *linker;      /* The requirement that adds a linker: "" if it has one, or NULL. */
};

/* One bit for each. */
typedef unsigned wheel_set;

wheel_set wheel_bit(const struct ptxas_wheel *wheel);
/* Takes one out of the set; NULL if that is empty. */
const struct ptxas_wheel *wheels_take(wheel_set *set);

bool demand_driver_loads(struct demand demand, struct ptxas_version version);
/* The program's linker may be as old as this, and refuses what a later release compiled. */
struct release demand_oldest_linker(struct demand demand);
bool demand_linker_takes(struct demand demand, struct ptxas_version version);

/* Whether the release has no known fault for the target. Where no such release meets the demand,
 * it may have faults that the PTX avoids, or that no driver will ever be rid of. */
bool demand_trusts(struct demand demand, struct ptxas_version version);
/* The trusted release with the fewest faults that meets the demand; NULL if there is none. */
const struct ptxas_wheel *demand_wheel(struct demand demand);
/* Sets `avoided`, unless a sound release meets the demand anyway. */
bool demand_read_ptx(struct demand *demand, const struct entry *ptx, struct error *error);
/* NULL unless every release that could compile it is distrusted; then what the user can do. */
const char *demand_way_out(struct demand demand);

#endif
