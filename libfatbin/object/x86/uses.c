/* A quick scan finds the fields that would point at a watched address if they were operands. Only
 * the functions that hold one are decoded, from their start, to see whether they are. */
#include "base/parallel.h"
#include "base/text.h"
#include "object/instruction_set.h"
#include "object/x86/proof.h"

enum {
    FIELD_SIZE = 4,
    /* The ModRM byte before the displacement of [rip+x], whatever its register. */
    MODRM_MASK = 0xC7,
    MODRM_RIP = 0x05,
    /* The opcode before a 64-bit constant, whatever its register. */
    MOVABS_MASK = 0xF8,
    MOVABS = 0xB8,
    LONGEST_IMMEDIATE = 4,
    LOOK_BACK = 32,
};

#define CHUNK_SIZE (4 * MIB)

/* A stretch of code that begins where an instruction does. */
struct chunk {
    const struct section *section;
    uint64_t start;
    uint64_t end;
    struct pool pool;
    use_list uses;
};

struct search {
    const struct code *code;
    const struct use_query *query;
    ZydisDecoder length_decoder;
    VECTOR(struct chunk) chunks;
};

/* How far decoding has come in the function, or the gap between functions, that starts at `from`.
 */
struct cursor {
    uint64_t from;
    uint64_t address;
    uint64_t table; /* Where a jump table ends the code. */
};

static bool is_watched(const struct search *search, uint64_t address) {
    return query_watches(search->query, address);
}

static bool is_watched_start(const struct search *search, uint64_t address) {
    return is_watched(search, address) &&
           span_at(search->query->watched, address)->start == address;
}

static uint64_t decoding_start(const struct object *object, const struct chunk *chunk,
                               uint64_t site) {
    size_t count = VECTOR_COUNT_UP_TO(&object->functions, start, site);
    if (!count)
        return chunk->section->address;
    const struct function *part = &object->functions.items[count - 1];
    if (site >= part->end)
        return MAX(part->end, chunk->section->address);
    /* An earlier part of the function may name a jump table that lies in this one. */
    while (part->continues_one && part > object->functions.items && part[-1].end >= part->start)
        part--;
    return MAX(part->start, chunk->section->address);
}

/* Microsoft's compiler puts a switch's table after the code, and reads it as [base+i*4+table]. */
static void note_jump_table(const struct object *object, const ZydisDecodedInstruction *info,
                            struct cursor *cursor) {
    if (!object->index_base || info->raw.disp.size != 32 || info->raw.sib.scale != 2)
        return;
    uint64_t table = object->index_base + (uint64_t)info->raw.disp.value;
    if (table > cursor->address)
        cursor->table = MIN(cursor->table, table);
}

/* Gives the length and the raw fields, but no operands. */
static bool decode_length(const struct search *search, const struct chunk *chunk, uint64_t address,
                          ZydisDecodedInstruction *info) {
    struct bytes rest = bytes_from(chunk->section->bytes, address - chunk->section->address);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeInstruction(&search->length_decoder, NULL, rest.data, rest.size, info));
}

/* Moves to the instruction that holds `site`. False if the code cannot be decoded that far. */
static bool advance(const struct search *search, const struct chunk *chunk, struct cursor *cursor,
                    uint64_t site) {
    const struct object *object = search->code->object;
    uint64_t from = decoding_start(object, chunk, site);
    if (cursor->from != from)
        *cursor = (struct cursor){from, from, UINT64_MAX};
    while (cursor->address < cursor->table) {
        ZydisDecodedInstruction info;
        if (!decode_length(search, chunk, cursor->address, &info))
            return false;
        if (cursor->address + info.length > site)
            return true;
        note_jump_table(object, &info, cursor);
        cursor->address += info.length;
    }
    return false;
}

/* Bytes that would point at a watched address if they were an operand. */
struct candidate {
    uint64_t site;
    bool relative; /* To the next instruction; otherwise to `base`. */
    uint64_t base;
    uint64_t suspect; /* What to report if the code cannot be decoded; 0 for nothing. */
};

static bool is_rip_relative(const ZydisDecodedInstruction *info) {
    return (info->attributes & ZYDIS_ATTRIB_HAS_MODRM) && info->raw.modrm.mod == 0 &&
           info->raw.modrm.rm == MODRM_RIP;
}

/* Describes the operand whose field the candidate is, if it is one. */
static bool read_field(const struct instruction *instruction, const struct candidate *candidate,
                       struct use *use) {
    const ZydisDecodedInstruction *info = &instruction->info;
    const struct ZydisDecodedInstructionRaw_ *raw = &info->raw;
    uint64_t offset = candidate->site - instruction->address;
    bool is_displacement = raw->disp.size >= 32 && raw->disp.offset == offset;
    bool is_immediate =
        raw->imm[0].size >= 32 && raw->imm[0].offset == offset && !raw->imm[0].is_relative;
    bool relative = is_displacement && is_rip_relative(info);
    if ((!is_displacement && !is_immediate) || relative != candidate->relative)
        return false;
    struct reference reference = {
        .site = candidate->site,
        .width = (is_displacement ? raw->disp.size : raw->imm[0].size) / 8U,
        .base = relative ? instruction->next : candidate->base,
    };
    *use = (struct use){
        .kind = relative && info->mnemonic != ZYDIS_MNEMONIC_LEA ? USE_ACCESS : USE_POINTER,
        .target =
            reference.base + (is_displacement ? (uint64_t)raw->disp.value : raw->imm[0].value.u),
        .instruction = instruction->address,
        .reference = reference,
    };
    return true;
}

/* The opcode before a ModRM byte either stands alone, or follows an escape: 0F, 0F 38, 0F 3A, VEX,
 * REX2, XOP or EVEX. Half of the chance hits have neither. */
static bool follows_an_opcode(const struct search *search, const struct chunk *chunk,
                              uint64_t modrm) {
    const uint8_t *code = chunk->section->bytes.data + (modrm - chunk->section->address);
    if (code[-2] == 0x0F || is_one_of(code[-3], "\x0F\xC5\xD5") ||
        is_one_of(code[-4], "\xC4\x8F") || code[-5] == 0x62)
        return true;
    ZydisDecodedInstruction info;
    return decode_length(search, chunk, modrm - 1, &info) && is_rip_relative(&info) &&
           info.raw.modrm.offset == 1;
}

/* Whether the candidate can be an operand, however the code before it falls into instructions. One
 * of any 15 bytes starts an instruction, and decodings from all of them soon merge. This rules out
 * most chance hits for far less than decoding their function. */
static bool can_be_operand(const struct search *search, const struct chunk *chunk,
                           const struct candidate *candidate) {
    uint64_t site = candidate->site;
    uint64_t offset = site - chunk->section->address;
    if (offset < LOOK_BACK || chunk->section->bytes.size - offset < LOOK_BACK)
        return true;
    if (candidate->relative && !follows_an_opcode(search, chunk, site - 1))
        return false;
    uint64_t starts = (1U << ZYDIS_MAX_INSTRUCTION_LENGTH) - 1;
    for (; starts; starts &= starts - 1) {
        unsigned start = (unsigned)__builtin_ctzll(starts);
        ZydisDecodedInstruction info;
        if (!decode_length(search, chunk, site - LOOK_BACK + start, &info))
            continue;
        if (start + info.length < LOOK_BACK)
            starts |= (uint64_t)1 << (start + info.length);
        else if (start + info.raw.disp.offset == LOOK_BACK
                     ? !candidate->relative || is_rip_relative(&info)
                     : !candidate->relative && start + info.raw.imm[0].offset == LOOK_BACK)
            return true;
    }
    return false;
}

static bool examine(const struct search *search, struct chunk *chunk, struct cursor *cursor,
                    struct candidate candidate, struct error *error) {
    const struct code *code = search->code;
    struct instruction instruction;
    struct use use;
    if (!is_watched_start(search, candidate.suspect) && !can_be_operand(search, chunk, &candidate))
        return true;
    bool decoded = advance(search, chunk, cursor, candidate.site) &&
                   x86_decode(code, cursor->address, &instruction);
    bool certain = decoded && code_function_at(code, candidate.site);
    if (decoded && read_field(&instruction, &candidate, &use) && is_watched(search, use.target)) {
        /* A distance from some base takes arithmetic to become an address. */
        if (search->query->prove && certain && !candidate.base &&
            x86_feeds_only_loaders(code, &instruction, &use.has_jit_options))
            use.kind = USE_LOAD;
    } else if (!certain && is_watched_start(search, candidate.suspect)) {
        use = (struct use){.target = candidate.suspect, .instruction = candidate.site};
    } else {
        return true;
    }
    return VECTOR_PUSH(&chunk->pool, error, &chunk->uses, use);
}

/* Steps through a chunk's bytes that may start, or come just before, a field. */
struct field_search {
    struct bytes code; /* It goes on past the chunk, since a field may lie across the end. */
    struct byte_pair pair;
};

/* The field lies `lead` bytes after one with `value` under `mask`, and holds a number in `numbers`.
 * Only the fourth byte of that is looked at, which rules out most. */
static struct field_search search_fields(const struct chunk *chunk, uint8_t mask, uint8_t value,
                                         uint8_t lead, struct span numbers) {
    const unsigned shift = 8 * (FIELD_SIZE - 1);
    uint64_t spread = ((numbers.start & ((1U << shift) - 1)) + MIN(numbers.size, 4 * GIB)) >> shift;
    struct field_search search = {
        bytes_from(chunk->section->bytes, chunk->start - chunk->section->address),
        {mask, value, (uint8_t)(lead + FIELD_SIZE - 1), (uint8_t)(numbers.start >> shift),
         (uint8_t)MIN(spread, UINT8_MAX)},
    };
    search.code.size = MIN(search.code.size, chunk->end - chunk->start + search.pair.distance);
    return search;
}

static bool find_next(const struct field_search *search, uint64_t *at) {
    *at = bytes_find_pair(search->code, *at, search->pair);
    return *at < search->code.size;
}

static bool may_be_watched(const struct search *search, uint64_t target) {
    if (!range_holds(search->query->extent.start - LONGEST_IMMEDIATE,
                     search->query->extent.size + LONGEST_IMMEDIATE, target))
        return false;
    /* An immediate after the displacement moves the target on. */
    size_t count = VECTOR_COUNT_UP_TO(search->query->watched, start, target + LONGEST_IMMEDIATE);
    const struct span *span = count ? &search->query->watched->items[count - 1] : NULL;
    return span && target < span->start + span->size;
}

static bool scan_relative(const struct search *search, struct chunk *chunk, struct error *error) {
    struct span extent = search->query->extent;
    uint64_t slack = FIELD_SIZE + LONGEST_IMMEDIATE;
    struct span distances = {extent.start - chunk->end - slack,
                             MIN(extent.size, 4 * GIB) + (chunk->end - chunk->start) + slack};
    struct field_search fields = search_fields(chunk, MODRM_MASK, MODRM_RIP, 1, distances);
    struct cursor cursor = {.from = UINT64_MAX};
    for (uint64_t at = 0; find_next(&fields, &at); at++) {
        uint64_t site = chunk->start + at + 1;
        uint64_t target = site + FIELD_SIZE + (uint64_t)(int32_t)load32(fields.code.data + at + 1);
        if (may_be_watched(search, target) &&
            !examine(search, chunk, &cursor, (struct candidate){site, true, 0, target}, error))
            return false;
    }
    return true;
}

static struct span distances_from(const struct search *search, uint64_t base) {
    return (struct span){search->query->extent.start - base, search->query->extent.size};
}

/* The 64-bit constants of movabs, as distances from `base`. */
static bool scan_wide(const struct search *search, struct chunk *chunk, uint64_t base,
                      struct error *error) {
    struct field_search fields =
        search_fields(chunk, MOVABS_MASK, MOVABS, 1, distances_from(search, base));
    struct cursor cursor = {.from = UINT64_MAX};
    for (uint64_t at = 0; find_next(&fields, &at); at++) {
        uint64_t site = chunk->start + at + 1;
        struct bytes field = bytes_from(chunk->section->bytes, site - chunk->section->address);
        if (field.size < sizeof(uint64_t))
            break;
        uint64_t target = base + load64(field.data);
        if (is_watched(search, target) &&
            !examine(search, chunk, &cursor, (struct candidate){site, false, base, target}, error))
            return false;
    }
    return true;
}

/* 32-bit numbers anywhere, as distances from `base`. Unless that is 0, they are told from other
 * numbers only where they name a fatbin's start. */
static bool scan_narrow(const struct search *search, struct chunk *chunk, uint64_t base,
                        struct error *error) {
    struct field_search fields = search_fields(chunk, 0, 0, 0, distances_from(search, base));
    struct cursor cursor = {.from = UINT64_MAX};
    for (uint64_t at = 0; find_next(&fields, &at); at++) {
        uint64_t value = load32(fields.code.data + at);
        struct candidate candidate = {chunk->start + at, false, base, base ? 0 : value};
        if ((base ? is_watched_start : is_watched)(search, base + value) &&
            !examine(search, chunk, &cursor, candidate, error))
            return false;
    }
    return true;
}

static bool scan_chunk(void *context, size_t index, struct error *error) {
    struct search *search = context;
    const struct object *object = search->code->object;
    struct chunk *chunk = &search->chunks.items[index];
    return scan_relative(search, chunk, error) &&
           (!object->fixed_address ||
            (scan_narrow(search, chunk, 0, error) && scan_wide(search, chunk, 0, error))) &&
           (!object->index_base || scan_narrow(search, chunk, object->index_base, error)) &&
           (!object->wide_base || scan_wide(search, chunk, object->wide_base, error));
}

static bool split_into_chunks(struct object *object, struct search *search, struct error *error) {
    FOR_EACH (section, &object->sections) {
        uint64_t end = section->address + section->bytes.size;
        struct chunk chunk = {.section = section, .end = section->address};
        while (section->role == SECTION_CODE && chunk.end < end) {
            chunk.start = chunk.end;
            size_t next = VECTOR_COUNT_UP_TO(&object->functions, start, chunk.start + CHUNK_SIZE);
            chunk.end = next < object->functions.count
                            ? MIN(object->functions.items[next].start, end)
                            : end;
            if (chunk.end <= chunk.start)
                chunk.end = end;
            if (!VECTOR_PUSH(&object->pool, error, &search->chunks, chunk))
                return false;
        }
    }
    return true;
}

/* Bytes that may be a use of a span's start but cannot be decoded count as a pointer. */
static bool find_uses(const struct code *code, const struct use_query *query, use_list *uses,
                      struct error *error) {
    struct object *object = code->object;
    struct search search = {.code = code, .query = query, .length_decoder = x86_decoder()};
    if (!split_into_chunks(object, &search, error))
        return false;
    ZydisDecoderEnableMode(&search.length_decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

    bool complete =
        parallel_for(search.chunks.count, object->options->threads, scan_chunk, &search, error);
    FOR_EACH (chunk, &search.chunks) {
        FOR_EACH (use, &chunk->uses)
            complete = complete && VECTOR_PUSH(&object->pool, error, uses, *use);
        pool_free(&chunk->pool);
    }
    return complete;
}

static bool encode(const struct object *object, const struct reference *reference, uint64_t address,
                   uint32_t *field) {
    (void)object;
    int64_t value = (int64_t)(address - reference->base);
    *field = (uint32_t)value;
    return value >= INT32_MIN && value <= INT32_MAX;
}

const struct instruction_set x86_instructions = {.find_uses = find_uses, .encode = encode};
