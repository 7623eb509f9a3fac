/* What a module's symbols show of its needs. */
#ifndef LLVM_SYMBOLS_H
#define LLVM_SYMBOLS_H

#include "llvm.h"

/* The first function that it wants from libdevice, or NULL. */
const char *symbols_first_from_libdevice(LLVMModuleRef module);
/* Fails unless the driver or the back end supplies all the rest. */
void symbols_check_defined(LLVMModuleRef module);
/* The target of its PTX for that GPU: the GPU itself, unless the code is tied to its own. */
const char *symbols_choose_target(LLVMModuleRef module, const char *gpu);

#endif
