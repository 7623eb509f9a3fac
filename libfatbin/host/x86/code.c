#include "host/x86/code.h"

#include "host/format.h"

/* An incremental-link thunk, an import thunk, and an endbr64 before each. */
enum {
    STUB_LENGTH_LIMIT = 4
};

struct name_search {
    struct code *code;
    struct pool *pool;
};

static bool note_name(void *context, const struct function_name *name, struct error *error) {
    struct name_search *search = context;
    const struct loader *loader = loaders_find(&search->code->host->options->loaders, name->name);
    return !loader || VECTOR_PUSH(search->pool, error, &search->code->loaders,
                                  (struct loader_address){name->address, name->is_slot, loader});
}

static int compare_functions(const void *a, const void *b) {
    return COMPARE(((const struct function *)a)->start, ((const struct function *)b)->start);
}

bool code_open(struct code *code, struct host *host, bool find_loaders, struct error *error) {
    *code = (struct code){.host = host};
    ZydisDecoderInit(&code->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!host->functions.count) {
        if (!host->format->read_functions(host, error))
            return false;
        VECTOR_SORT(&host->functions, compare_functions);
    }
    return !find_loaders || host->format->visit_names(
                                host, note_name, &(struct name_search){code, &host->pool}, error);
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction) {
    const struct section *section = host_section_at(code->host, address);
    if (!section || section->role != SECTION_CODE)
        return false;
    struct bytes rest = bytes_from(section->bytes, address - section->address);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&code->decoder, rest.data, rest.size,
                                             &instruction->info, instruction->operands)))
        return false;
    instruction->address = address;
    instruction->next = address + instruction->info.length;
    return true;
}

bool code_operand_address(const struct instruction *instruction, const ZydisDecodedOperand *operand,
                          uint64_t *address) {
    ZyanU64 result;
    if (!ZYAN_SUCCESS(
            ZydisCalcAbsoluteAddress(&instruction->info, operand, instruction->address, &result)))
        return false;
    *address = result;
    return true;
}

const struct function *code_function_at(const struct code *code, uint64_t address) {
    size_t count = VECTOR_COUNT_UP_TO(&code->host->functions, start, address);
    const struct function *function = count ? &code->host->functions.items[count - 1] : NULL;
    return function && address < function->end ? function : NULL;
}

static const struct loader *find_loader(const struct code *code, uint64_t address, bool is_slot) {
    FOR_EACH (known, &code->loaders) {
        if (known->address == address && known->is_slot == is_slot)
            return known->loader;
    }
    return NULL;
}

const struct loader *code_loader_in_slot(const struct code *code, uint64_t slot) {
    return find_loader(code, slot, true);
}

const struct loader *code_loader_at(const struct code *code, uint64_t address) {
    for (int step = 0; step <= STUB_LENGTH_LIMIT; step++) {
        const struct loader *loader = find_loader(code, address, false);
        struct instruction stub;
        if (loader || !code_decode(code, address, &stub))
            return loader;
        if (stub.info.mnemonic == ZYDIS_MNEMONIC_ENDBR64) {
            address = stub.next;
        } else if (stub.info.mnemonic != ZYDIS_MNEMONIC_JMP ||
                   !code_operand_address(&stub, &stub.operands[0], &address)) {
            return NULL;
        } else if (stub.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY) {
            return code_loader_in_slot(code, address);
        }
    }
    return NULL;
}
