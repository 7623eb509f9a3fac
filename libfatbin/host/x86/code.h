/* Decoding a host's x86-64 code. */
#ifndef HOST_X86_CODE_H
#define HOST_X86_CODE_H

#include "host/host.h"

#include <Zydis/Zydis.h>

struct loader_address {
    uint64_t address;
    bool is_slot;
    const struct loader *loader;
};

struct code {
    const struct host *host;
    ZydisDecoder decoder;
    VECTOR(struct loader_address) loaders;
};

struct instruction {
    uint64_t address;
    uint64_t next;
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Reads the host's functions and, if asked, finds its loaders by name. */
bool code_open(struct code *code, struct host *host, bool find_loaders, struct error *error);

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction);

/* Where a branch or an operand such as [rip+x] points. False when that depends on a register. */
bool code_operand_address(const struct instruction *instruction, const ZydisDecodedOperand *operand,
                          uint64_t *address);

/* NULL for code without unwind information. */
const struct function *code_function_at(const struct code *code, uint64_t address);

/* The loader that starts at the address, perhaps behind stubs that only jump; or NULL. */
const struct loader *code_loader_at(const struct code *code, uint64_t address);
/* The loader whose address the slot holds at run time; or NULL. */
const struct loader *code_loader_in_slot(const struct code *code, uint64_t slot);

#endif
