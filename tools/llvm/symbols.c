#include "symbols.h"

#include "fault.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHARED_ADDRESS_SPACE = 3
};

static const char *name_of(LLVMValueRef value) {
    size_t length;
    const char *name = LLVMGetValueName2(value, &length);
    return length ? name : "";
}

static bool has_prefix(LLVMValueRef value, const char *prefix) {
    return strncmp(name_of(value), prefix, strlen(prefix)) == 0;
}

static bool is_wanted(LLVMValueRef global) {
    return LLVMIsDeclaration(global) && LLVMGetFirstUse(global);
}

const char *symbols_first_from_libdevice(LLVMModuleRef module) {
    for (LLVMValueRef each = LLVMGetFirstFunction(module); each; each = LLVMGetNextFunction(each)) {
        if (is_wanted(each) && has_prefix(each, "__nv_"))
            return name_of(each);
    }
    return NULL;
}

static bool is_supplied(LLVMValueRef function) {
    static const char *const supplied[] = {"vprintf", "malloc", "free", "__assertfail",
                                           "__nvvm_reflect"};
    for (size_t i = 0; i < sizeof supplied / sizeof *supplied; i++) {
        if (strcmp(name_of(function), supplied[i]) == 0)
            return true;
    }
    return LLVMGetIntrinsicID(function) != 0;
}

static _Noreturn void fail_undefined(const char *kind, LLVMValueRef global) {
    if (has_prefix(global, "llvm."))
        fail(FAULT_UNSUPPORTED, "%s does not know the intrinsic %.300s. " IF_IT_IS_NEWER, this_llvm,
             name_of(global));
    fail(FAULT_INVALID, "the %s %.300s is used but not defined; add the IR that defines it", kind,
         name_of(global));
}

void symbols_check_defined(LLVMModuleRef module) {
    for (LLVMValueRef each = LLVMGetFirstFunction(module); each; each = LLVMGetNextFunction(each)) {
        if (is_wanted(each) && !is_supplied(each))
            fail_undefined("function", each);
    }
    /* ptxas would only warn, and make up a variable. Shared memory is sized at the launch, and
     * clang's threadIdx and the like are weak. */
    for (LLVMValueRef each = LLVMGetFirstGlobal(module); each; each = LLVMGetNextGlobal(each)) {
        if (is_wanted(each) && LLVMGetLinkage(each) != LLVMExternalWeakLinkage &&
            LLVMGetPointerAddressSpace(LLVMTypeOf(each)) != SHARED_ADDRESS_SPACE)
            fail_undefined("variable", each);
    }
}

/* The host code of these libraries picks its launch sizes by the target of the PTX, and their
 * kernels pick theirs by __CUDA_ARCH__. */
static bool is_tuned_by_target(LLVMValueRef function) {
    static const char *const namespaces[] = {"3cub", "6thrust", "4mgpu"};
    for (size_t i = 0; i < sizeof namespaces / sizeof *namespaces; i++) {
        for (const char *at = name_of(function); (at = strstr(at, namespaces[i])); at++) {
            if (isdigit((unsigned char)at[strlen(namespaces[i])]))
                return !LLVMIsDeclaration(function);
        }
    }
    return false;
}

/* NULL unless the IR says which GPU it was made for. */
static const char *gpu_of(LLVMValueRef function) {
    static const char key[] = "target-cpu";
    unsigned length = 0;
    LLVMAttributeRef attribute =
        LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, key, sizeof key - 1);
    const char *gpu = attribute ? LLVMGetStringAttributeValue(attribute, &length) : NULL;
    return length > strlen("sm_") && strncmp(gpu, "sm_", strlen("sm_")) == 0 ? gpu : NULL;
}

static long number_of(const char *gpu) {
    return strtol(gpu + strlen("sm_"), NULL, 10);
}

const char *symbols_choose_target(LLVMModuleRef module, const char *gpu) {
    const char *target = NULL;
    for (LLVMValueRef each = LLVMGetFirstFunction(module); each; each = LLVMGetNextFunction(each)) {
        if (!is_tuned_by_target(each))
            continue;
        const char *own = gpu_of(each);
        if (!own || (target && strcmp(own, target) != 0))
            fail(FAULT_UNSUPPORTED,
                 "CUB or Thrust in it needs PTX for the GPU that __CUDA_ARCH__ named, and %.300s "
                 "names %s. Make all the IR for one GPU with clang, or pack PTX",
                 name_of(each), own ? "another" : "none");
        target = own;
    }
    if (target && number_of(target) > number_of(gpu))
        fail(FAULT_UNSUPPORTED,
             "CUB or Thrust in it was built for %.20s, and would compute wrongly as PTX for %s. "
             "Make the IR for that GPU or an older one, or pack PTX",
             target, gpu);
    return target ? target : gpu;
}
