/* A quick scan finds the fields that would point at a watched address if they were operands. Only
 * the functions that hold one are decoded, from their start, to see whether they are. */
#include "host/x86/uses.h"

#include "base/parallel.h"
#include "host/x86/proof.h"

enum {
    FIELD_SIZE = 4,
    /* The ModRM byte before the displacement of [rip+x], whatever its register. */
    MODRM_MASK = 0xC7,
    MODRM_RIP = 0x05,
    LONGEST_IMMEDIATE = 4,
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
    struct code code;
    ZydisDecoder length_decoder;
    const span_list *watched;
    struct span extent;
    bool prove;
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
    return range_holds(search->extent.start, search->extent.size, address) &&
           span_at(search->watched, address);
}

static bool is_watched_start(const struct search *search, uint64_t address) {
    return is_watched(search, address) && span_at(search->watched, address)->start == address;
}

static uint64_t decoding_start(const struct host *host, const struct chunk *chunk, uint64_t site) {
    size_t count = VECTOR_COUNT_UP_TO(&host->functions, start, site);
    const struct function *before = count ? &host->functions.items[count - 1] : NULL;
    uint64_t start = !before ? 0 : site < before->end ? before->start : before->end;
    return MAX(start, chunk->section->address);
}

/* Microsoft's compiler puts a switch's table after the code, and reads it as [base+i*4+table]. */
static void note_jump_table(const struct host *host, const ZydisDecodedInstruction *info,
                            struct cursor *cursor) {
    if (!host->index_base || info->raw.disp.size != 32 || info->raw.sib.scale != 2)
        return;
    uint64_t table = host->index_base + (uint64_t)info->raw.disp.value;
    if (table > cursor->address)
        cursor->table = MIN(cursor->table, table);
}

/* Moves to the instruction that holds `site`. False if the code cannot be decoded that far. */
static bool advance(const struct search *search, const struct chunk *chunk, struct cursor *cursor,
                    uint64_t site) {
    const struct host *host = search->code.host;
    uint64_t from = decoding_start(host, chunk, site);
    if (cursor->from != from)
        *cursor = (struct cursor){from, from, UINT64_MAX};
    while (cursor->address < cursor->table) {
        struct bytes rest =
            bytes_from(chunk->section->bytes, cursor->address - chunk->section->address);
        ZydisDecodedInstruction info;
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&search->length_decoder, NULL, rest.data,
                                                        rest.size, &info)))
            return false;
        if (cursor->address + info.length > site)
            return true;
        note_jump_table(host, &info, cursor);
        cursor->address += info.length;
    }
    return false;
}

/* Describes the operand whose field is at `site`, if there is one and it can be an address. */
static bool read_field(const struct host *host, const struct instruction *instruction,
                       uint64_t site, struct use *use) {
    const struct ZydisDecodedInstructionRaw_ *raw = &instruction->info.raw;
    uint64_t offset = site - instruction->address;
    struct reference reference = {.site = site};
    uint64_t value;
    if (raw->disp.size >= 32 && raw->disp.offset == offset) {
        bool relative = (instruction->info.attributes & ZYDIS_ATTRIB_HAS_MODRM) &&
                        raw->modrm.mod == 0 && raw->modrm.rm == MODRM_RIP;
        if (!relative && !host->fixed_address && !host->index_base)
            return false;
        reference.base = relative ? instruction->next : host->index_base;
        reference.width = raw->disp.size / 8U;
        value = (uint64_t)raw->disp.value;
    } else if (host->fixed_address && raw->imm[0].size >= 32 && raw->imm[0].offset == offset &&
               !raw->imm[0].is_relative) {
        reference.width = raw->imm[0].size / 8U;
        value = raw->imm[0].value.u;
    } else {
        return false;
    }
    *use = (struct use){reference.base + value, instruction->address, false, reference};
    return true;
}

/* `suspect` is where the field points if it is an operand with nothing after it. */
static bool examine(const struct search *search, struct chunk *chunk, struct cursor *cursor,
                    uint64_t site, uint64_t suspect, struct error *error) {
    const struct code *code = &search->code;
    struct instruction instruction;
    struct use use;
    bool decoded =
        advance(search, chunk, cursor, site) && code_decode(code, cursor->address, &instruction);
    bool certain = decoded && code_function_at(code, site);
    if (decoded && read_field(code->host, &instruction, site, &use) &&
        is_watched(search, use.target)) {
        use.proved = search->prove && certain && is_watched_start(search, use.target) &&
                     proof_feeds_only_loaders(code, &instruction);
    } else if (!certain && is_watched_start(search, suspect)) {
        use = (struct use){.target = suspect, .instruction = site};
    } else {
        return true;
    }
    return VECTOR_PUSH(&chunk->pool, error, &chunk->uses, use);
}

/* Sets the top bit of each byte that could be the ModRM of [rip+x]. */
static uint64_t mark_rip_operands(uint64_t eight_bytes) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t differences = (eight_bytes & (ones * MODRM_MASK)) ^ (ones * MODRM_RIP);
    return ~(((differences & (ones * 0x7F)) + ones * 0x7F) | differences) & (ones * 0x80);
}

static bool may_be_watched(const struct search *search, uint64_t target) {
    if (!range_holds(search->extent.start - LONGEST_IMMEDIATE,
                     search->extent.size + LONGEST_IMMEDIATE, target))
        return false;
    /* An immediate after the displacement moves the target on. */
    size_t count = VECTOR_COUNT_UP_TO(search->watched, start, target + LONGEST_IMMEDIATE);
    const struct span *span = count ? &search->watched->items[count - 1] : NULL;
    return span && target < span->start + span->size;
}

static bool scan_relative(const struct search *search, struct chunk *chunk, struct error *error) {
    struct bytes code = bytes_from(chunk->section->bytes, chunk->start - chunk->section->address);
    uint64_t size = chunk->end - chunk->start;
    struct cursor cursor = {.from = UINT64_MAX};
    for (uint64_t group = 0; group < size; group += 8) {
        uint64_t eight_bytes = 0;
        if (size - group >= 8)
            eight_bytes = load64(code.data + group);
        else
            memcpy(&eight_bytes, code.data + group, size - group);
        for (uint64_t marks = mark_rip_operands(eight_bytes); marks; marks &= marks - 1) {
            uint64_t field = group + (uint64_t)__builtin_ctzll(marks) / 8 + 1;
            if (field + FIELD_SIZE > code.size)
                break;
            uint64_t site = chunk->start + field;
            uint64_t target = site + FIELD_SIZE + (uint64_t)(int32_t)load32(code.data + field);
            if (may_be_watched(search, target) &&
                !examine(search, chunk, &cursor, site, target, error))
                return false;
        }
    }
    return true;
}

/* Addresses as plain numbers: absolute ones, or distances from the image's base. The latter are
 * told from other numbers only where they name a container's start. */
static bool scan_absolute(const struct search *search, struct chunk *chunk, struct error *error) {
    const struct host *host = search->code.host;
    struct bytes code = bytes_from(chunk->section->bytes, chunk->start - chunk->section->address);
    uint64_t size = MIN(chunk->end - chunk->start, code.size - MIN(code.size, FIELD_SIZE - 1));
    uint64_t lowest = search->extent.start - host->index_base;
    uint64_t extent = search->extent.size;
    struct cursor cursor = {.from = UINT64_MAX};
    for (uint64_t field = 0; field < size; field++) {
        uint64_t value = load32(code.data + field);
        if (value - lowest >= extent)
            continue;
        uint64_t target = host->index_base + value;
        if ((host->index_base ? is_watched_start : is_watched)(search, target) &&
            !examine(search, chunk, &cursor, chunk->start + field, host->index_base ? 0 : target,
                     error))
            return false;
    }
    return true;
}

static bool scan_chunk(void *context, size_t index, struct error *error) {
    struct search *search = context;
    const struct host *host = search->code.host;
    struct chunk *chunk = &search->chunks.items[index];
    return scan_relative(search, chunk, error) &&
           (!(host->fixed_address || host->index_base) || scan_absolute(search, chunk, error));
}

static bool split_into_chunks(struct host *host, struct search *search, struct error *error) {
    FOR_EACH (section, &host->sections) {
        uint64_t end = section->address + section->bytes.size;
        struct chunk chunk = {.section = section, .end = section->address};
        while (section->role == SECTION_CODE && chunk.end < end) {
            chunk.start = chunk.end;
            size_t next = VECTOR_COUNT_UP_TO(&host->functions, start, chunk.start + CHUNK_SIZE);
            chunk.end =
                next < host->functions.count ? MIN(host->functions.items[next].start, end) : end;
            if (chunk.end <= chunk.start)
                chunk.end = end;
            if (!VECTOR_PUSH(&host->pool, error, &search->chunks, chunk))
                return false;
        }
    }
    return true;
}

bool x86_find_uses(struct host *host, const span_list *watched, bool prove, use_list *uses,
                   struct error *error) {
    if (!watched->count)
        return true;
    const struct span *last = &watched->items[watched->count - 1];
    struct search search = {
        .watched = watched,
        .extent = {watched->items[0].start, last->start + last->size - watched->items[0].start},
        .prove = prove,
    };
    if (!code_open(&search.code, host, prove, error) || !split_into_chunks(host, &search, error))
        return false;
    search.length_decoder = search.code.decoder;
    ZydisDecoderEnableMode(&search.length_decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);

    bool complete =
        parallel_for(search.chunks.count, host->options->threads, scan_chunk, &search, error);
    FOR_EACH (chunk, &search.chunks) {
        FOR_EACH (use, &chunk->uses)
            complete = complete && VECTOR_PUSH(&host->pool, error, uses, *use);
        pool_free(&chunk->pool);
    }
    return complete;
}
