/* Which of this machine's ptxas programs compiles a module, and what to do where none can. */
#ifndef COMPILE_CHOICE_H
#define COMPILE_CHOICE_H

#include "compile/demand.h"
#include "compile/toolchain.h"

struct choice {
    const struct ptxas *ptxas; /* NULL where none suits this module; the rest then says why. */
    enum fatbin_reason reason;
    const char *detail;
};

/* Fails, with what was found and what to install, where no ptxas makes code for the target that
 * the driver loads. */
bool ptxas_choose(struct toolchains *toolchains, struct demand demand, struct choice *choice,
                  struct error *error);

#endif
