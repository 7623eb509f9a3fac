/* How the front end ends when it cannot go on. libfatbin/pack/front_end.c reads this. */
#ifndef LLVM_FAULT_H
#define LLVM_FAULT_H

#include <llvm-c/Core.h>
#include <llvm/Config/llvm-config.h>

/* The exit status. */
enum fault {
    FAULT_INVALID = 1,     /* The IR breaks LLVM's rules, or does not link. */
    FAULT_UNSUPPORTED = 2, /* It may be sound, but not for this LLVM or this GPU. */
    FAULT_SET_UP = 3,
};

#define THIS_LLVM "LLVM " LLVM_VERSION_STRING
#define IF_IT_IS_NEWER                                                                             \
    "If a later LLVM than " LLVM_VERSION_STRING " made it, have that emit PTX and pack the PTX, "  \
    "or build fatpatch-llvm with it"

/* A stage of the work, to explain what LLVM itself reports during it. */
struct stage {
    const char *subject; /* The files in question; NULL for all the inputs. */
    const char *trouble;
    const char *remedy;
    enum fault fault;
};

/* Takes over LLVM's diagnostics and fatal errors. */
void faults_catch(LLVMContextRef context);
void stage_enter(struct stage stage);

/* Both name the stage's subject. */
_Noreturn void stage_fail(const char *llvm_message);
_Noreturn void fail(enum fault fault, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
