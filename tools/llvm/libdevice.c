#include "libdevice.h"

#include "fault.h"
#include "load.h"
#include "symbols.h"

#include <stdbool.h>
#include <string.h>

static bool asks_about_precision(LLVMValueRef call) {
    static const char prefix[] = "__CUDA_PREC_";
    if (!LLVMIsACallInst(call) || LLVMGetNumArgOperands(call) != 1)
        return false;
    LLVMValueRef question = LLVMGetOperand(call, 0);
    while (LLVMIsAConstantExpr(question))
        question = LLVMGetOperand(question, 0);
    LLVMValueRef text = LLVMIsAGlobalVariable(question) ? LLVMGetInitializer(question) : NULL;
    if (!text || !LLVMIsAConstantDataArray(text) || !LLVMIsConstantString(text))
        return false;
    size_t length;
    const char *name = LLVMGetAsString(text, &length);
    return length >= strlen(prefix) && memcmp(name, prefix, strlen(prefix)) == 0;
}

/* libdevice asks for its settings through __nvvm_reflect. LLVM answers for the architecture and
 * for flushing to zero, but says no to precision, which would make sqrtf approximate. nvcc's
 * default is yes. */
static void choose_precision(LLVMModuleRef libdevice) {
    LLVMValueRef reflect = LLVMGetNamedFunction(libdevice, "__nvvm_reflect");
    for (LLVMUseRef use = reflect ? LLVMGetFirstUse(reflect) : NULL; use;
         use = LLVMGetNextUse(use)) {
        LLVMValueRef call = LLVMGetUser(use);
        if (asks_about_precision(call))
            LLVMReplaceAllUsesWith(call, LLVMConstInt(LLVMTypeOf(call), 1, false));
    }
}

/* The linker then takes only what is used, and lets the module's own definitions win. */
static void make_optional(LLVMModuleRef libdevice) {
    for (LLVMValueRef each = LLVMGetFirstFunction(libdevice); each;
         each = LLVMGetNextFunction(each)) {
        if (!LLVMIsDeclaration(each) && LLVMGetLinkage(each) == LLVMExternalLinkage)
            LLVMSetLinkage(each, LLVMLinkOnceODRLinkage);
    }
}

void libdevice_link(LLVMModuleRef module, const char *path, LLVMTargetDataRef layout) {
    const char *wanted = symbols_first_from_libdevice(module);
    if (!wanted)
        return;
    stage_enter((struct stage){0});
    if (!path[0])
        fail(FAULT_SET_UP,
             "%.300s comes from libdevice, and there is no libdevice.10.bc near ptxas. Name one "
             "with --libdevice, or install one:\n"
             "pip install nvidia-cuda-nvcc-cu12 (for CUDA 13: nvidia-nvvm)",
             wanted);
    LLVMModuleRef libdevice = load_module(LLVMGetModuleContext(module), path, layout);
    choose_precision(libdevice);
    make_optional(libdevice);
    link_module(module, libdevice, path);
}
