/* The part of LLVM's C API that we call. It is loaded at run time, so that one build works with any
 * LLVM from 14 on, and a package need not hold it. */
#ifndef LLVM_LLVM_H
#define LLVM_LLVM_H

#include <stddef.h>

typedef struct llvm_attribute *LLVMAttributeRef;
typedef struct llvm_context *LLVMContextRef;
typedef struct llvm_diagnostic *LLVMDiagnosticInfoRef;
typedef struct llvm_error *LLVMErrorRef;
typedef struct llvm_buffer *LLVMMemoryBufferRef;
typedef struct llvm_module *LLVMModuleRef;
typedef struct llvm_options *LLVMPassBuilderOptionsRef;
typedef struct llvm_layout *LLVMTargetDataRef;
typedef struct llvm_machine *LLVMTargetMachineRef;
typedef struct llvm_target *LLVMTargetRef;
typedef struct llvm_type *LLVMTypeRef;
typedef struct llvm_use *LLVMUseRef;
typedef struct llvm_value *LLVMValueRef;

enum {
    LLVMAssemblyFile = 0,
    LLVMAttributeFunctionIndex = -1,
    LLVMCodeGenLevelAggressive = 3,
    LLVMCodeModelDefault = 0,
    LLVMDSError = 0,
    LLVMDSWarning = 1,
    LLVMExternalLinkage = 0,
    LLVMExternalWeakLinkage = 12,
    LLVMLinkOnceODRLinkage = 3,
    LLVMRelocDefault = 0,
    LLVMReturnStatusAction = 2,
};

/* clang-format off */
#define LLVM_FUNCTIONS(F) \
    F(LLVMValueRef, LLVMConstInt, LLVMTypeRef, unsigned long long, int) \
    F(LLVMContextRef, LLVMContextCreate, void) \
    F(void, LLVMContextDispose, LLVMContextRef) \
    F(void, LLVMContextSetDiagnosticHandler, \
      LLVMContextRef, void (*)(LLVMDiagnosticInfoRef, void *), void *) \
    F(int, LLVMCreateMemoryBufferWithContentsOfFile, \
      const char *, LLVMMemoryBufferRef *, char **) \
    F(LLVMPassBuilderOptionsRef, LLVMCreatePassBuilderOptions, void) \
    F(LLVMTargetDataRef, LLVMCreateTargetDataLayout, LLVMTargetMachineRef) \
    F(LLVMTargetMachineRef, LLVMCreateTargetMachine, \
      LLVMTargetRef, const char *, const char *, const char *, int, int, int) \
    F(void, LLVMDisposeMemoryBuffer, LLVMMemoryBufferRef) \
    F(void, LLVMDisposeMessage, char *) \
    F(void, LLVMDisposeModule, LLVMModuleRef) \
    F(void, LLVMDisposePassBuilderOptions, LLVMPassBuilderOptionsRef) \
    F(void, LLVMDisposeTargetData, LLVMTargetDataRef) \
    F(void, LLVMDisposeTargetMachine, LLVMTargetMachineRef) \
    F(const char *, LLVMGetAsString, LLVMValueRef, size_t *) \
    F(size_t, LLVMGetBufferSize, LLVMMemoryBufferRef) \
    F(const char *, LLVMGetBufferStart, LLVMMemoryBufferRef) \
    F(char *, LLVMGetDiagInfoDescription, LLVMDiagnosticInfoRef) \
    F(int, LLVMGetDiagInfoSeverity, LLVMDiagnosticInfoRef) \
    F(char *, LLVMGetErrorMessage, LLVMErrorRef) \
    F(LLVMValueRef, LLVMGetFirstFunction, LLVMModuleRef) \
    F(LLVMValueRef, LLVMGetFirstGlobal, LLVMModuleRef) \
    F(LLVMUseRef, LLVMGetFirstUse, LLVMValueRef) \
    F(LLVMValueRef, LLVMGetInitializer, LLVMValueRef) \
    F(unsigned, LLVMGetIntrinsicID, LLVMValueRef) \
    F(int, LLVMGetLinkage, LLVMValueRef) \
    F(LLVMContextRef, LLVMGetModuleContext, LLVMModuleRef) \
    F(LLVMTargetDataRef, LLVMGetModuleDataLayout, LLVMModuleRef) \
    F(LLVMValueRef, LLVMGetNamedFunction, LLVMModuleRef, const char *) \
    F(LLVMValueRef, LLVMGetNextFunction, LLVMValueRef) \
    F(LLVMValueRef, LLVMGetNextGlobal, LLVMValueRef) \
    F(LLVMUseRef, LLVMGetNextUse, LLVMUseRef) \
    F(unsigned, LLVMGetNumArgOperands, LLVMValueRef) \
    F(LLVMValueRef, LLVMGetOperand, LLVMValueRef, unsigned) \
    F(unsigned, LLVMGetPointerAddressSpace, LLVMTypeRef) \
    F(LLVMAttributeRef, LLVMGetStringAttributeAtIndex, LLVMValueRef, int, const char *, unsigned) \
    F(const char *, LLVMGetStringAttributeValue, LLVMAttributeRef, unsigned *) \
    F(const char *, LLVMGetTarget, LLVMModuleRef) \
    F(int, LLVMGetTargetFromTriple, const char *, LLVMTargetRef *, char **) \
    F(LLVMValueRef, LLVMGetUser, LLVMUseRef) \
    F(const char *, LLVMGetValueName2, LLVMValueRef, size_t *) \
    F(void, LLVMInitializeNVPTXAsmPrinter, void) \
    F(void, LLVMInitializeNVPTXTarget, void) \
    F(void, LLVMInitializeNVPTXTargetInfo, void) \
    F(void, LLVMInitializeNVPTXTargetMC, void) \
    F(void, LLVMInstallFatalErrorHandler, void (*)(const char *)) \
    F(LLVMValueRef, LLVMIsACallInst, LLVMValueRef) \
    F(LLVMValueRef, LLVMIsAConstantDataArray, LLVMValueRef) \
    F(LLVMValueRef, LLVMIsAConstantExpr, LLVMValueRef) \
    F(LLVMValueRef, LLVMIsAGlobalVariable, LLVMValueRef) \
    F(int, LLVMIsConstantString, LLVMValueRef) \
    F(int, LLVMIsDeclaration, LLVMValueRef) \
    F(int, LLVMLinkModules2, LLVMModuleRef, LLVMModuleRef) \
    F(int, LLVMParseIRInContext, LLVMContextRef, LLVMMemoryBufferRef, LLVMModuleRef *, char **) \
    F(unsigned, LLVMPointerSizeForAS, LLVMTargetDataRef, unsigned) \
    F(void, LLVMReplaceAllUsesWith, LLVMValueRef, LLVMValueRef) \
    F(LLVMErrorRef, LLVMRunPasses, \
      LLVMModuleRef, const char *, LLVMTargetMachineRef, LLVMPassBuilderOptionsRef) \
    F(void, LLVMSetLinkage, LLVMValueRef, int) \
    F(void, LLVMSetModuleDataLayout, LLVMModuleRef, LLVMTargetDataRef) \
    F(void, LLVMSetTarget, LLVMModuleRef, const char *) \
    F(int, LLVMTargetMachineEmitToMemoryBuffer, \
      LLVMTargetMachineRef, LLVMModuleRef, int, char **, LLVMMemoryBufferRef *) \
    F(LLVMTypeRef, LLVMTypeOf, LLVMValueRef) \
    F(int, LLVMVerifyModule, LLVMModuleRef, int, char **)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a name is being declared. */
#define LLVM_DECLARE(result, name, ...) extern result (*name)(__VA_ARGS__);
LLVM_FUNCTIONS(LLVM_DECLARE)

/* Loads the newest that has NVPTX, or the file that FATPATCH_LLVM names. Gives its name for
 * messages, such as "LLVM 14"; or NULL. */
const char *llvm_load(void);

#endif
