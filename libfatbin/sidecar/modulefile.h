/* Modulefiles that have a shell's programs load a store: in Tcl for Environment Modules, and in Lua
 * for Lmod. */
#ifndef SIDECAR_MODULEFILE_H
#define SIDECAR_MODULEFILE_H

#include "sidecar/activation_file.h"

#define MODULEFILE_DIRECTORY "modulefiles"
#define MODULEFILE_NAME "fatpatch-sidecar"
#define MODULEFILE_PURPOSE "Hands the driver the machine code in fatpatch's sidecar store"

/* Adds none for a store whose path LD_PRELOAD cannot hold. */
bool modulefile_list(struct pool *pool, const struct sidecar *sidecar, activation_list *files,
                     struct error *error);

#endif
