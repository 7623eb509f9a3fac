/* fatpatch-llvm compiles LLVM IR to PTX for `fatpatch pack`. It is a program of its own, so that
 * fatpatch starts without libLLVM and outlives LLVM's crashes. */
#include "fault.h"
#include "libdevice.h"
#include "load.h"
#include "symbols.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum argument {
    ARGUMENT_GPU = 1,
    ARGUMENT_FEATURES,
    ARGUMENT_LIBDEVICE,
    ARGUMENT_OUTPUT,
    ARGUMENT_INPUTS,
};

static LLVMTargetMachineRef create_machine(const char *gpu, const char *features) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMTargetRef target;
    char *message;
    if (LLVMGetTargetFromTriple(TRIPLE, &target, &message))
        stage_fail(message);
    return LLVMCreateTargetMachine(target, TRIPLE, gpu, features, LLVMCodeGenLevelAggressive,
                                   LLVMRelocDefault, LLVMCodeModelDefault);
}

static void optimise(LLVMModuleRef module, LLVMTargetMachineRef machine) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, "default<O3>", machine, options);
    if (error)
        stage_fail(LLVMGetErrorMessage(error));
    LLVMDisposePassBuilderOptions(options);
}

static void emit(LLVMModuleRef module, LLVMTargetMachineRef machine, const char *path) {
    LLVMMemoryBufferRef ptx;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMAssemblyFile, &message, &ptx))
        stage_fail(message);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(LLVMGetBufferStart(ptx), LLVMGetBufferSize(ptx), 1, file) != 1 ||
        fclose(file) != 0)
        fail(FAULT_SET_UP, "cannot write %s: %s; check TMPDIR", path, strerror(errno));
    LLVMDisposeMemoryBuffer(ptx);
}

static void compile(LLVMContextRef context, char **arguments) {
    LLVMTargetMachineRef machine =
        create_machine(arguments[ARGUMENT_GPU], arguments[ARGUMENT_FEATURES]);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMModuleRef module = load_module(context, arguments[ARGUMENT_INPUTS], layout);
    for (char **path = arguments + ARGUMENT_INPUTS + 1; *path; path++)
        link_module(module, load_module(context, *path, layout), *path);
    libdevice_link(module, arguments[ARGUMENT_LIBDEVICE], layout);

    char trouble[100];
    snprintf(trouble, sizeof trouble, "%s cannot compile it for %s", this_llvm,
             arguments[ARGUMENT_GPU]);
    stage_enter((struct stage){NULL, trouble,
                               "It may need a later GPU, a later LLVM, or a libdevice function "
                               "such as __nv_sinf in place of llvm.sin",
                               FAULT_UNSUPPORTED});
    LLVMDisposeTargetMachine(machine);
    machine = create_machine(symbols_choose_target(module, arguments[ARGUMENT_GPU]),
                             arguments[ARGUMENT_FEATURES]);
    /* First, since what only dead code uses need not be defined. */
    optimise(module, machine);
    symbols_check_defined(module);
    emit(module, machine, arguments[ARGUMENT_OUTPUT]);
    LLVMDisposeModule(module);
    LLVMDisposeTargetData(layout);
    LLVMDisposeTargetMachine(machine);
}

int main(int argc, char **argv) {
    int status = 0;
    if (!(this_llvm = llvm_load()))
        fail(FAULT_SET_UP,
             "LLVM IR needs the shared library of LLVM 14 or later, with NVPTX. Install "
             "llvm with apt or dnf, or libllvm20 with conda; or name it in FATPATCH_LLVM");
    LLVMContextRef context = LLVMContextCreate();
    faults_catch(context);
    stage_enter((struct stage){NULL, "LLVM does not start", "Install it again", FAULT_SET_UP});
    if (argc == 2 && strcmp(argv[1], "--targets") == 0) {
        /* The C API lists no GPUs and no PTX versions, but this prints both. */
        LLVMDisposeTargetMachine(create_machine("", "+help"));
    } else if (argc > ARGUMENT_INPUTS) {
        compile(context, argv);
    } else {
        fputs("'fatpatch pack' runs this program.\n"
              "Usage: fatpatch-llvm --targets\n"
              "       fatpatch-llvm sm_86 +ptx75 LIBDEVICE OUTPUT INPUT...\n",
              stderr);
        status = FAULT_SET_UP;
    }
    LLVMContextDispose(context);
    return status;
}
